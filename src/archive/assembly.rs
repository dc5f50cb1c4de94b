//! Makes an upload's archive from files that are in no folder.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;
use tar::{Builder, EntryType, Header};

use super::ignore::{Rules, Verdict};
use super::pack::cannot_pack;
use super::quota::Quota;
use crate::problem::{Explain, Result};

/// Every file has this time, so that equal files give equal plans. A ZIP file cannot hold 1970.
const MODIFIED: u64 = 946_684_800;

/// Which files a `.terraformignore` lets into an upload.
pub struct Selection {
    rules: Rules,
    /// Whether each directory that was met is excluded with all that is beneath it.
    pruned: HashMap<PathBuf, bool>,
}

impl Selection {
    pub fn new(terraformignore: &str) -> Self {
        Self { rules: Rules::parse(terraformignore), pruned: HashMap::new() }
    }

    pub fn includes(&mut self, file: &Path) -> bool {
        let directories = file.ancestors().skip(1).filter(|it| !it.as_os_str().is_empty());
        for directory in directories {
            let judge = || self.rules.judge(directory, true) == Verdict::ExcludedForGood;
            if *self.pruned.entry(directory.to_owned()).or_insert_with(judge) {
                return false;
            }
        }
        self.rules.judge(file, false) == Verdict::Included
    }
}

pub struct Assembly<W: Write> {
    tar: Builder<io::BufWriter<GzEncoder<W>>>,
    quota: Quota,
}

impl<W: Write> Assembly<W> {
    pub fn new(out: W) -> Self {
        let gzip = io::BufWriter::with_capacity(64 << 10, GzEncoder::new(out, Compression::fast()));
        Self { tar: Builder::new(gzip), quota: Quota::default() }
    }

    pub fn add_file(
        &mut self,
        path: &Path,
        is_program: bool,
        size: u64,
        content: impl Read,
    ) -> Result<()> {
        self.quota.admit(path, size).explain(cannot_pack(path))?;
        let mut header = header(EntryType::Regular, if is_program { 0o755 } else { 0o644 }, size);
        self.tar.append_data(&mut header, path, content).explain(cannot_pack(path))
    }

    pub fn add_link(&mut self, path: &Path, target: &str) -> Result<()> {
        self.quota.admit(path, 0).explain(cannot_pack(path))?;
        let mut header = header(EntryType::Symlink, 0o777, 0);
        self.tar.append_link(&mut header, path, target).explain(cannot_pack(path))
    }

    pub fn finish(self) -> Result<()> {
        let finish = || self.tar.into_inner()?.into_inner()?.finish()?.flush();
        finish().explain("cannot write the archive")
    }
}

fn header(kind: EntryType, mode: u32, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_mtime(MODIFIED);
    header.set_uid(0);
    header.set_gid(0);
    header.set_size(size);
    header
}
