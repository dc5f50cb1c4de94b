//! The data directory: private to its owner, and used by one server at a time.

use std::fs::{File, Permissions, TryLockError};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use fs_err::os::unix::fs::OpenOptionsExt;

use super::store::{Database, Objects, Storage};
use crate::problem::{Explain, Problem, Result};

/// This file says that the data has gone to other storage.
const MOVED: &str = "moved";

pub struct DataDir {
    root: PathBuf,
    /// The kernel releases this lock when the process ends, however that happens.
    _lock: File,
}

impl DataDir {
    /// Creates the directory if need be, and locks it against other servers.
    pub fn claim(root: &Path, storage: &Storage) -> Result<Self> {
        Self::prepare(root, storage)
            .explain(format_args!("cannot use `{}` as the data directory", root.display()))
            .hint(
                "name a directory that this user may write to with --data-dir or OUTRIDER_DATA_DIR",
            )
    }

    fn prepare(root: &Path, storage: &Storage) -> Result<Self> {
        let root = std::path::absolute(root)?;
        create_private_dir(&root)?;
        if fs_err::metadata(&root)?.permissions().mode() & libc::S_ISVTX != 0 {
            return Err(Problem::new("it is shared between users").hint("name a folder inside it"));
        }
        let dir = Self::lock(&root)?;
        if !storage.database.is_shared() && root.join(MOVED).exists() {
            return Err(Problem::new("its data has moved to other storage").hint(format!(
                "give the server that storage; if nobody has used it, deleting `{MOVED}` goes back"
            )));
        }
        // A volume may belong to someone else; each file in it is private all the same.
        if let Err(error) = fs_err::set_permissions(&root, Permissions::from_mode(0o700)) {
            tracing::warn!("the data directory is not private: {error}");
        }
        if let Objects::Disk(blobs) = &storage.objects {
            create_private_dir(blobs)?;
        }
        if let Database::Sqlite(file) = &storage.database {
            open_private_file(file)?;
        }
        File::open(&dir.root)?.sync_all()?;
        Ok(dir)
    }

    /// Keeps every server out of an existing directory.
    pub(crate) fn lock(root: &Path) -> Result<Self> {
        let lock = open_private_file(&root.join("server.lock"))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { root: root.to_owned(), _lock: lock }),
            Err(TryLockError::WouldBlock) => Err(Problem::new("another server is using it")
                .hint("stop that server, or give this one its own --data-dir")),
            Err(TryLockError::Error(error)) => Err(error.into()),
        }
    }

    /// Keeps a server from using this directory's database again, since it would repeat applies.
    pub(crate) fn mark_as_moved(&self) -> Result<()> {
        open_private_file(&self.root.join(MOVED))?;
        Ok(File::open(&self.root)?.sync_all()?)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Empties the folder for temporary files, and returns it.
    pub(crate) fn fresh_scratch(&self) -> PathBuf {
        let scratch = self.root.join("scratch");
        let _ = std::fs::remove_dir_all(&scratch);
        scratch
    }

    /// Whether a server has claimed the directory `root`.
    pub(crate) fn is_claimed(root: &Path) -> bool {
        File::open(root.join("server.lock")).is_ok_and(|lock| lock.try_lock_shared().is_err())
    }

    pub fn cli_config(&self) -> PathBuf {
        self.root.join("cli.tfrc")
    }
}

/// Creates a directory with mode 0700. Missing parents get the usual mode.
fn create_private_dir(path: &Path) -> std::io::Result<()> {
    fs_err::create_dir_all(path.parent().unwrap_or(path))?;
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(path)
}

fn open_private_file(path: &Path) -> std::io::Result<File> {
    Ok(fs_err::OpenOptions::new().create(true).append(true).mode(0o600).open(path)?.into())
}
