//! What the relays of one run have learnt of a provider. A note that is lost only costs time.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::cache::key_for;

/// The passing note in which relays list the types that they have left out of a schema, one a line.
pub const OMITTED_TYPES: &str = "omitted";

pub struct Note(PathBuf);

impl Note {
    /// The note on `subject`. It is specific to the provider's build, since the provider's path
    /// holds its hash.
    pub fn about(provider: &Path, subject: &str, dir: &Path) -> Self {
        Self(dir.join(format!("{subject}-{}", key_for(&provider.to_string_lossy()))))
    }

    pub fn exists(&self) -> bool {
        self.0.is_file()
    }

    pub fn read(&self) -> Option<Vec<u8>> {
        std::fs::read(&self.0).ok()
    }

    /// Writes the note atomically, and ignores a failure.
    pub fn write(&self, content: &[u8]) {
        let Some(dir) = self.0.parent() else { return };
        let _ = std::fs::create_dir_all(dir).and_then(|()| {
            let mut file = tempfile::NamedTempFile::new_in(dir)?;
            file.write_all(content)?;
            Ok(file.persist(&self.0)?)
        });
    }
}

/// Adds to the list of omitted types, which all relays of a job share.
pub fn list_omitted(dir: &Path, types: &[&str]) -> io::Result<()> {
    std::fs::create_dir_all(dir)?;
    let mut list = File::options().append(true).create(true).open(dir.join(OMITTED_TYPES))?;
    list.write_all((types.join("\n") + "\n").as_bytes())
}
