//! What the relays of one run have learnt of a provider. A note that is lost only costs time.

use std::io::Write;
use std::path::{Path, PathBuf};

use super::Assignment;
use crate::cache::key_for;

pub struct Notes {
    lasting: PathBuf,
    passing: PathBuf,
}

#[derive(Clone, Copy)]
pub enum Keep {
    ForTheApply,
    ForThisJob,
}

impl Notes {
    /// The path of a launched provider names its build.
    pub fn of(provider: &Path, assignment: &Assignment) -> Self {
        let build = key_for(&provider.to_string_lossy());
        Self {
            lasting: assignment.lasting_notes.join(&build),
            passing: assignment.passing_notes.join(&build),
        }
    }

    pub fn read(&self, name: &str) -> Option<Vec<u8>> {
        [&self.lasting, &self.passing].iter().find_map(|dir| std::fs::read(dir.join(name)).ok())
    }

    /// Readers see all of it or nothing.
    pub fn write(&self, name: &str, note: &[u8], keep: Keep) {
        let dir = match keep {
            Keep::ForTheApply => &self.lasting,
            Keep::ForThisJob => &self.passing,
        };
        let _ = std::fs::create_dir_all(dir).and_then(|()| {
            let mut file = tempfile::NamedTempFile::new_in(dir)?;
            file.write_all(note)?;
            Ok(file.persist(dir.join(name))?)
        });
    }
}
