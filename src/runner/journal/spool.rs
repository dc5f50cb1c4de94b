//! The journal's file in the rescue directory, where it outlives even a `kill -9`.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;

use crate::journal::record::Record;
use crate::journal::{MAX_JOURNAL_BYTES, MAX_JOURNAL_CHUNK_BYTES};
use crate::logs::Sink;
use crate::problem::{Explain, Problem, Result};
use crate::protocol::RunId;
use crate::runner::rescued_files::Rescued;
use crate::runner::state::rescue_directories;

/// How long a record waits for later ones, so that they travel in one request.
const SHIPPING_DELAY: Duration = Duration::from_millis(150);
const SYNC_DELAY: Duration = Duration::from_millis(500);

pub struct Spool {
    run_id: RunId,
    kept: Mutex<Kept>,
    extent: watch::Sender<Extent>,
}

struct Kept {
    file: Arc<File>,
    path: PathBuf,
    /// The directories to move to when the present one is full.
    spares: Vec<PathBuf>,
}

#[derive(Clone, Default)]
struct Extent {
    length: u64,
    is_closed: bool,
    /// Why it was closed early. A journal with a gap would mislead, so it ends there.
    failure: Option<Problem>,
}

impl Spool {
    pub fn create(rescue_dir: &Path, run_id: &RunId) -> Result<Self> {
        let mut spares: Vec<_> = rescue_directories(rescue_dir).into_iter().rev().collect();
        let (file, path) =
            create_in_last(&mut spares, run_id, None).explain("no directory has room for it")?;
        let kept = Mutex::new(Kept { file, path, spares });
        Ok(Self { run_id: run_id.clone(), kept, extent: watch::Sender::default() })
    }

    /// Writes a record, and returns whether it was written.
    pub fn append(&self, record: Record) -> bool {
        let bytes = record.into_bytes();
        let mut kept = self.kept.lock();
        let Extent { length, is_closed: false, .. } = *self.extent.borrow() else { return false };
        let written = if length + bytes.len() as u64 > MAX_JOURNAL_BYTES {
            Err(Problem::new(format!("it is larger than {} GiB", MAX_JOURNAL_BYTES >> 30)))
        } else {
            kept.write_at(&bytes, length, &self.run_id).explain("no directory has room for it")
        };
        self.extent.send_modify(|extent| match &written {
            Ok(()) => extent.length += bytes.len() as u64,
            Err(problem) => (extent.is_closed, extent.failure) = (true, Some(problem.clone())),
        });
        written.is_ok()
    }

    pub fn close(&self) {
        self.extent.send_modify(|extent| extent.is_closed = true);
    }

    /// Returns the cause, if the journal ever has to end early.
    pub async fn failure(&self) -> Problem {
        let mut extent = self.extent.subscribe();
        loop {
            if let Some(failure) = extent.borrow_and_update().failure.clone() {
                return failure;
            }
            // The sender is in `self`, so the channel cannot close.
            let _ = extent.changed().await;
        }
    }

    pub fn remove(&self) {
        self.close();
        if let Err(error) = fs_err::remove_file(&self.kept.lock().path) {
            tracing::warn!("a journal was left behind: {error}");
        }
    }

    /// Sends what is written, until the journal is closed and all of it has gone.
    pub async fn ship(&self, sink: &dyn Sink) -> Result<()> {
        let (mut extent, mut sent) = (self.extent.subscribe(), 0);
        loop {
            if !extent.wait_for(|it| it.length > sent || it.is_closed).await?.is_closed {
                tokio::time::sleep(SHIPPING_DELAY).await;
            }
            let Extent { length, is_closed, .. } = *extent.borrow();
            while sent < length {
                let mut chunk = vec![0; MAX_JOURNAL_CHUNK_BYTES.min((length - sent) as usize)];
                self.file().read_exact_at(&mut chunk, sent)?;
                let size = chunk.len() as u64;
                sink.append(sent, chunk.into()).await?;
                sent += size;
            }
            if is_closed {
                return Ok(());
            }
        }
    }

    /// Flushes new records to the disk, for a power cut while the source is out of reach.
    pub async fn keep_synced<Never>(&self) -> Never {
        let mut extent = self.extent.subscribe();
        while extent.changed().await.is_ok() {
            tokio::time::sleep(SYNC_DELAY).await;
            extent.mark_unchanged();
            self.sync().await;
        }
        std::future::pending().await
    }

    pub async fn sync(&self) {
        let file = self.file();
        if let Ok(Err(error)) = tokio::task::spawn_blocking(move || file.sync_data()).await {
            tracing::warn!("the journal may not survive a power cut: {error}");
        }
    }

    fn file(&self) -> Arc<File> {
        self.kept.lock().file.clone()
    }
}

impl Kept {
    fn write_at(&mut self, bytes: &[u8], offset: u64, run_id: &RunId) -> io::Result<()> {
        while self.file.write_all_at(bytes, offset).is_err() {
            let (file, path) =
                create_in_last(&mut self.spares, run_id, Some((&self.file, offset)))?;
            self.file = file;
            let _ = std::fs::remove_file(std::mem::replace(&mut self.path, path));
        }
        Ok(())
    }
}

/// Creates the file in the last of `directories` that takes it, and drops those that were tried.
/// `start` is a file and how much of it to copy.
fn create_in_last(
    directories: &mut Vec<PathBuf>,
    run_id: &RunId,
    start: Option<(&File, u64)>,
) -> io::Result<(Arc<File>, PathBuf)> {
    let create_in = |directory: &Path| {
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
        let mut file = tempfile::Builder::new().prefix(".journal-").tempfile_in(directory)?;
        if let Some((mut source, length)) = start {
            source.rewind()?;
            io::copy(&mut source.take(length), file.as_file_mut())?;
        }
        let path = Rescued::Journal.path(directory, run_id);
        Ok((Arc::new(file.persist(&path)?), path))
    };
    let mut created = Err(io::ErrorKind::StorageFull.into());
    while created.is_err()
        && let Some(directory) = directories.pop()
    {
        created = create_in(&directory);
    }
    created
}
