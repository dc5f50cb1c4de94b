//! Directories that belong to one job. Each is locked while in use, so one that a killed agent left
//! behind can be recognized and removed.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::files::{own_directory, remove};
use crate::problem::{Problem, Result};

const PREFIX: &str = "outrider-";
const HEX_DIGITS: usize = 12;

/// A locked directory, which is removed when this value is dropped.
pub struct Scratch {
    path: PathBuf,
    _lock: File,
}

impl Scratch {
    /// Makes a directory name of `bytes`, in the form that `sweep` recognizes.
    pub(super) fn name(bytes: &[u8]) -> String {
        format!("{PREFIX}{}", hex::encode(&bytes[..HEX_DIGITS / 2]))
    }

    pub(crate) fn is_name(name: &str) -> bool {
        let digits = name.strip_prefix(PREFIX).unwrap_or_default();
        digits.len() == HEX_DIGITS && digits.bytes().all(|byte| byte.is_ascii_hexdigit())
    }

    /// A new directory in `parent`.
    pub fn within(parent: &Path) -> Result<Self> {
        sweep(parent);
        Self::wait_for(&parent.join(Self::name(&rand::random::<[u8; HEX_DIGITS]>())))?
            .ok_or_else(|| cannot_lock(parent))
    }

    /// Takes `path`, emptied, unless another job or user has it.
    pub(super) fn take(path: &Path) -> Result<Option<Self>> {
        Self::acquire(path, |lock| match lock.try_lock() {
            Err(TryLockError::Error(error)) => Err(error),
            locked => Ok(locked.is_ok()),
        })
    }

    /// Takes `path`, emptied, once no other job of this user has it. `None` if another user has it.
    pub(super) fn wait_for(path: &Path) -> Result<Option<Self>> {
        Self::acquire(path, |lock| lock.lock().map(|()| true))
    }

    fn acquire(path: &Path, lock: impl Fn(&File) -> io::Result<bool>) -> Result<Option<Self>> {
        // Retry, because the previous holder or a sweep may remove the directory before it is
        // locked.
        const ATTEMPTS: usize = 100;
        let mut last_problem = None;
        for _ in 0..ATTEMPTS {
            let opened =
                own_directory(path, 0o711).and_then(|()| Ok(fs_err::File::open(path)?.into_file()));
            match opened {
                Err(_) if path.symlink_metadata().is_ok_and(|found| !is_own(&found)) => {
                    return Ok(None);
                }
                Err(problem) => last_problem = Some(problem),
                Ok(directory) if !lock(&directory).map_err(|_| cannot_lock(path))? => {
                    return Ok(None);
                }
                Ok(directory) if is_at(&directory, path) => {
                    for entry in fs_err::read_dir(path)? {
                        remove(&entry?.path())?;
                    }
                    return Ok(Some(Self { path: path.to_owned(), _lock: directory }));
                }
                Ok(_) => {}
            }
        }
        last_problem.map_or(Ok(None), Err)
    }

    /// Gives up the path at once, and returns a new directory beside it that has the contents.
    pub(super) fn vacate(self) -> Self {
        let Some(Ok(other)) = self.path.parent().map(Self::within) else { return self };
        for entry in self.path.read_dir().into_iter().flatten().flatten() {
            // What cannot be moved is removed with `self`.
            let _ = std::fs::rename(entry.path(), other.path.join(entry.file_name()));
        }
        other
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if let Err(problem) = remove(&self.path) {
            tracing::warn!("a work directory was left behind: {problem}");
        }
    }
}

fn cannot_lock(path: &Path) -> Problem {
    Problem::new(format!("cannot lock `{}`", path.display()))
        .hint("keep the data directory on a local file system")
}

fn is_own(found: &std::fs::Metadata) -> bool {
    found.is_dir() && found.uid() == rustix::process::geteuid().as_raw()
}

fn is_at(directory: &File, path: &Path) -> bool {
    let identity = |file: std::fs::Metadata| (file.dev(), file.ino());
    matches!((directory.metadata(), path.symlink_metadata()), (Ok(a), Ok(b)) if identity(a.clone()) == identity(b.clone()))
}

/// Removes this user's scratch directories in `parent` that no living job holds.
pub(super) fn sweep(parent: &Path) {
    for entry in parent.read_dir().into_iter().flatten().flatten() {
        let ours = entry.file_name().to_str().is_some_and(Scratch::is_name)
            && entry.metadata().is_ok_and(|found| is_own(&found));
        if ours
            && let Ok(directory) = File::open(entry.path())
            && directory.try_lock().is_ok()
            && is_at(&directory, &entry.path())
        {
            drop(Scratch { path: entry.path(), _lock: directory });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_vacated_path_is_free_before_its_files_are_removed() {
        let parent = tempfile::tempdir().unwrap();
        let place = Scratch::within(parent.path()).unwrap();
        let path = place.path().to_owned();
        fs_err::create_dir_all(path.join("config/inner")).unwrap();

        let aside = place.vacate();

        assert!(Scratch::take(&path).unwrap().is_some());
        assert!(aside.path().join("config/inner").exists());
        drop(aside);
        assert_eq!(parent.path().read_dir().unwrap().count(), 0);
    }

    #[test]
    fn a_sweep_removes_only_what_no_job_holds() {
        let parent = tempfile::tempdir().unwrap();
        let held = Scratch::within(parent.path()).unwrap();
        let abandoned = parent.path().join(Scratch::name(b"abcdef"));
        let unrelated = parent.path().join("outrider-notes");
        for directory in [&abandoned, &unrelated] {
            fs_err::create_dir_all(directory.join("inner")).unwrap();
        }

        sweep(parent.path());

        assert!(held.path().exists() && unrelated.exists() && !abandoned.exists());
        assert!(Scratch::take(held.path()).unwrap().is_none());
    }
}
