//! Saves a recovery's `import` blocks, and never overwrites a file.

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use crate::problem::{Explain, Result};
use crate::protocol::check_id;
use crate::recovery::Report;

const MAX_NUMBERED_FILES: u32 = 100;

/// Returns the file, unless there is nothing to write. A file that nobody asked for is made only
/// if there is an id to keep, and gets a number if its name is taken.
pub fn write(report: &Report, chosen: Option<&Path>) -> Result<Option<PathBuf>> {
    let has_ids = report.unplaced.iter().any(|result| result.id.is_some());
    if report.import_blocks.is_empty() || (chosen.is_none() && !has_ids) {
        return Ok(None);
    }
    let run = report.run.as_deref().filter(|run| check_id(run).is_ok()).unwrap_or("recovered");
    let mut file = chosen.map_or_else(|| format!("imports-{run}.tf").into(), Path::to_owned);
    let mut created = create(&file, &report.import_blocks);
    for number in (2..=MAX_NUMBERED_FILES).filter(|_| chosen.is_none()) {
        if created.as_ref().is_err_and(|error| error.kind() == ErrorKind::AlreadyExists) {
            file = format!("imports-{run}-{number}.tf").into();
            created = create(&file, &report.import_blocks);
        }
    }
    created
        .explain(format_args!("nothing was changed, since `{}` cannot be written", file.display()))
        .hint("name a new file with --imports")?;
    Ok(Some(file))
}

/// A file that has this very text already, as from an attempt that was refused, is left as it is.
fn create(path: &Path, text: &str) -> io::Result<()> {
    let has_text = || {
        path.metadata().is_ok_and(|found| found.is_file() && found.len() == text.len() as u64)
            && std::fs::read(path).is_ok_and(|found| found == text.as_bytes())
    };
    match std::fs::File::create_new(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists && has_text() => Ok(()),
        Err(error) => Err(error),
        Ok(mut file) => file.write_all(text.as_bytes()).and_then(|()| file.sync_all()),
    }
}
