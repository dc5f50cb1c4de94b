//! The journal of a local apply, beside its state file. While it lies there, the apply is under way
//! or was cut short.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::journal::MAX_JOURNAL_BYTES;
use crate::logs::Sink;
use crate::problem::{Explain, Problem, Result};
use crate::protocol::RunId;
use crate::runner::blocking;

const MAX_ORIGIN_BYTES: u64 = 64 << 10;

/// Where the apply that wrote a journal keeps its own copies of the state and the journal.
#[derive(Serialize, Deserialize)]
pub struct Origin {
    pub run: RunId,
    pub rescue_dir: PathBuf,
}

#[derive(Clone)]
pub struct JournalPaths {
    pub journal: PathBuf,
    /// Holds the journal's [`Origin`].
    pub origin: PathBuf,
}

impl JournalPaths {
    pub fn beside(state: &Path) -> Self {
        let journal = state.with_added_extension("journal");
        Self { origin: journal.with_added_extension("info"), journal }
    }

    /// `None` if the journal was moved here without it.
    pub fn read_origin(&self) -> Option<Origin> {
        let file = File::open(&self.origin).ok()?;
        serde_json::from_reader(io::BufReader::new(file.take(MAX_ORIGIN_BYTES))).ok()
    }

    pub fn remove(&self) -> Result<()> {
        [&self.journal, &self.origin].into_iter().try_for_each(|path| remove_if_there(path))
    }
}

pub fn remove_if_there(path: &Path) -> Result<()> {
    match fs_err::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => Ok(removed?),
    }
}

/// A journal that is being written. Only `create` makes the file, so an append that outlives
/// `discard` cannot bring it back.
pub struct JournalFile {
    paths: JournalPaths,
    file: Arc<File>,
}

impl JournalFile {
    /// Call it under the state file's lock, once an earlier journal is dealt with.
    pub fn create(paths: JournalPaths, origin: &Origin) -> Result<Self> {
        let create = |path| File::options().write(true).create_new(true).mode(0o600).open(path);
        let begin = || {
            remove_if_there(&paths.origin)?;
            let mut note = create(&paths.origin)?;
            note.write_all(&serde_json::to_vec(origin)?)?;
            note.sync_all()?;
            let file = create(&paths.journal)?;
            let journal = std::path::absolute(&paths.journal)?;
            File::open(journal.parent().unwrap_or(&journal))?.sync_all()?;
            Ok::<_, Problem>(Arc::new(file))
        };
        let file = begin().inspect_err(|_| drop(paths.remove()));
        let file = file.explain(format_args!("cannot create `{}`", paths.journal.display()))?;
        Ok(Self { paths, file })
    }

    pub fn discard(&self) {
        if let Err(problem) = self.paths.remove() {
            tracing::warn!("the journal was left behind: {}", problem.message());
        }
    }
}

#[async_trait]
impl Sink for JournalFile {
    async fn append(&self, offset: u64, chunk: Bytes) -> Result<()> {
        if offset.saturating_add(chunk.len() as u64) > MAX_JOURNAL_BYTES {
            return Err(Problem::new(format!("it is larger than {} GiB", MAX_JOURNAL_BYTES >> 30)));
        }
        let file = self.file.clone();
        blocking(move || Ok(file.write_all_at(&chunk, offset).and_then(|()| file.sync_data())?))
            .await
            .explain(format_args!("cannot write `{}`", self.paths.journal.display()))
    }
}
