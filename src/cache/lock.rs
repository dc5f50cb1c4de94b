//! File locks, which the kernel releases however their holder dies.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub struct Lock {
    file: File,
    path: PathBuf,
}

impl Lock {
    pub fn shared(path: &Path) -> io::Result<Self> {
        Self::acquire(path, File::lock_shared)
    }

    pub fn exclusive(path: &Path) -> io::Result<Self> {
        Self::acquire(path, File::lock)
    }

    /// An exclusive lock, if nobody holds any.
    pub fn if_free(path: &Path) -> Option<Self> {
        Self::acquire(path, |file| file.try_lock().map_err(TryLockError::into)).ok()
    }

    fn acquire(path: &Path, lock: fn(&File) -> io::Result<()>) -> io::Result<Self> {
        loop {
            let mut options = fs_err::OpenOptions::new();
            options.write(true).create(true).options_mut().mode(0o600);
            let file = options.open(path)?.into_parts().0;
            match lock(&file) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                locked => locked?,
            }
            // The previous holder may have removed the file, and a lock on a removed file guards
            // nothing.
            if file.metadata()?.nlink() > 0 {
                return Ok(Self { file, path: path.to_owned() });
            }
        }
    }

    /// Records a use of the entry, as the modification time of its lock file.
    pub fn touch(&self) {
        let _ = self.file.set_modified(SystemTime::now());
    }

    /// Removes the lock file. The lock must be exclusive.
    pub fn remove(self) {
        let _ = std::fs::remove_file(&self.path);
    }
}
