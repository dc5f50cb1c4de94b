//! The files that an apply leaves in the rescue directory, and how a later process opens them.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use crate::protocol::RunId;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Rescued {
    State,
    Journal,
    Lock,
}

impl Rescued {
    pub fn extension(self) -> &'static str {
        match self {
            Self::State => "tfstate",
            Self::Journal => "journal",
            Self::Lock => "lock",
        }
    }

    pub fn path(self, directory: &Path, run: &RunId) -> PathBuf {
        directory.join(format!("{run}.{}", self.extension()))
    }
}

/// Anybody can put a file or a link into a spare directory.
pub(crate) fn is_own_file(metadata: &Metadata) -> bool {
    metadata.is_file()
        && metadata.nlink() <= 1
        && metadata.uid() == rustix::process::geteuid().as_raw()
}

/// Opens a regular file of this user's that has no other name. Any other is `PermissionDenied`.
pub(crate) fn open_own(path: &Path, flags: OFlags) -> io::Result<File> {
    let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let foreign = || io::Error::from(io::ErrorKind::PermissionDenied);
    let file = match rustix::fs::open(path, flags, Mode::RUSR | Mode::WUSR) {
        Err(Errno::LOOP | Errno::ISDIR | Errno::NXIO) => return Err(foreign()),
        opened => File::from(opened?),
    };
    if is_own_file(&file.metadata()?) { Ok(file) } else { Err(foreign()) }
}
