//! Writes a file that holds a secret.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use crate::problem::{Explain, Result};

/// Replaces the file in one step, durably. A temporary file has mode 0600 from the start.
pub fn write_private_file(path: &Path, text: &str) -> Result<()> {
    let dir = path.parent().unwrap_or(path);
    let write = || -> Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(dir)?;
        file.write_all(text.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        Ok(File::open(dir)?.sync_all()?)
    };
    write().explain(format_args!("cannot write `{}`", path.display()))
}
