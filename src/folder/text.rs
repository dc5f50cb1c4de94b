//! Reads a file of the user's folder as text.

use std::path::Path;

use crate::problem::{Explain, Problem, Result};

const MAX_FILE_BYTES: u64 = 256 << 20;

/// `None` if the path is not a file, as for a directory or a broken link.
pub fn text_of(file: &Path) -> Result<Option<String>> {
    let Some(found) = file.metadata().ok().filter(|found| found.is_file()) else { return Ok(None) };
    if found.len() > MAX_FILE_BYTES {
        let size = MAX_FILE_BYTES >> 20;
        return Err(Problem::new(format!("`{}` is larger than {size} MiB", file.display()))
            .hint("split it"));
    }
    let bytes = fs_err::read(file).hint("make it readable")?;
    Ok(Some(String::from_utf8_lossy(&bytes).into_owned()))
}
