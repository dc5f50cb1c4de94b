//! The lock that tells the files of a living agent from those that were left behind.

use std::fs::{DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;

use crate::protocol::RunId;
use crate::runner::{Rescued, open_own, rescue_directories};

/// Another agent may remove the lock's file as a stale one, just before it is locked.
const ATTEMPTS: usize = 5;

/// Holds `<RUN_ID>.lock` until it is dropped, or the process dies.
pub struct RunLock {
    path: PathBuf,
    _file: File,
}

impl RunLock {
    /// Locks the files of this agent's own apply, in the first directory that allows it. Without a
    /// lock the apply still runs, since the server takes no files while the lease holds.
    pub fn for_own_apply(rescue_dir: &Path, run: &RunId) -> Option<Self> {
        let take_in = |directory: &PathBuf| {
            DirBuilder::new().recursive(true).mode(0o700).create(directory).ok()?;
            let path = Rescued::Lock.path(directory, run);
            (0..ATTEMPTS).find_map(|_| {
                let file = open_own(&path, OFlags::RDWR | OFlags::CREATE).ok()?;
                // Other agents hold a lock of a living agent's run only for an instant.
                file.lock().ok()?;
                Self::if_still_at(&path, file)
            })
        };
        let lock = rescue_directories(rescue_dir).iter().find_map(take_in);
        if lock.is_none() {
            tracing::warn!("cannot make a lock file in `{}`", rescue_dir.display());
        }
        lock
    }

    /// Whether a living agent holds the run's lock. A lock that nobody holds is removed.
    pub(super) fn is_held(directories: &[PathBuf], run: &RunId) -> bool {
        directories.iter().any(|directory| {
            let path = Rescued::Lock.path(directory, run);
            let file = match open_own(&path, OFlags::RDWR) {
                Ok(file) => file,
                Err(error) => return !is_absent_or_foreign(&error),
            };
            match file.try_lock() {
                Ok(()) => Self::if_still_at(&path, file).is_none(),
                Err(TryLockError::WouldBlock) => true,
                // Where the file system has no locks, the server's refusal is the only guard.
                Err(TryLockError::Error(_)) => false,
            }
        })
    }

    fn if_still_at(path: &Path, file: File) -> Option<Self> {
        let is_linked = file.metadata().ok()?.nlink() > 0;
        is_linked.then(|| Self { path: path.to_owned(), _file: file })
    }
}

fn is_absent_or_foreign(error: &io::Error) -> bool {
    use io::ErrorKind::{NotADirectory, NotFound, PermissionDenied};
    matches!(error.kind(), NotFound | NotADirectory | PermissionDenied)
}

impl Drop for RunLock {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}
