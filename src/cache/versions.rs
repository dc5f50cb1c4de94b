//! Remembers each engine's answer to `version`, which saves every job one start of the engine.

use std::io::Write;
use std::path::{Path, PathBuf};

use super::{Cache, identity_of, key_for};

/// The note about one program. It is valid only while the program's file is unchanged.
pub struct KnownVersion {
    file: PathBuf,
    identity: String,
}

impl Cache {
    pub fn version_of(&self, program: &Path) -> Option<KnownVersion> {
        let file = self.versions_dir().join(key_for(&program.to_string_lossy()));
        Some(KnownVersion { file, identity: identity_of(&program.metadata().ok()?) })
    }
}

impl KnownVersion {
    pub fn recall(&self) -> Option<String> {
        let note = std::fs::read_to_string(&self.file).ok()?;
        Some(note.strip_prefix(&self.identity)?.strip_prefix('\n')?.to_owned())
    }

    /// Stores the answer. A failure is only logged, since it costs nothing but time.
    pub fn remember(&self, answer: &str) {
        let write = || {
            let dir = self.file.parent().unwrap_or(&self.file);
            super::store::create_dir(dir, 0o700)?;
            let mut note = tempfile::NamedTempFile::new_in(dir)?;
            note.write_all(format!("{}\n{answer}", self.identity).as_bytes())?;
            std::io::Result::Ok(note.persist(&self.file)?)
        };
        if let Err(error) = write() {
            tracing::debug!(%error, "cannot note the engine's version");
        }
    }
}
