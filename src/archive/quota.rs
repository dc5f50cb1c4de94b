//! How large a tree may be.

use std::path::Path;

use crate::problem::{Problem, Result};

const MAX_GIB: u64 = 10;
const MAX_ENTRIES: u64 = 1_000_000;
const MAX_DEPTH: usize = 200;

#[derive(Default)]
pub struct Quota {
    bytes: u64,
    entries: u64,
}

impl Quota {
    /// Counts an entry, before any of it is read or written.
    pub fn admit(&mut self, path: &Path, bytes: u64) -> Result<()> {
        self.bytes = self.bytes.saturating_add(bytes);
        self.entries += 1;
        let passed = if self.bytes > MAX_GIB << 30 {
            format!("{MAX_GIB} GiB")
        } else if self.entries > MAX_ENTRIES {
            format!("{MAX_ENTRIES} files and directories")
        } else if path.components().count() > MAX_DEPTH {
            format!("{MAX_DEPTH} levels of directories")
        } else {
            return Ok(());
        };
        Err(Problem::new(format!("it takes the tree past the limit of {passed}"))
            .hint("list what the run does not need in .terraformignore, and write scratch files to $TMPDIR"))
    }
}
