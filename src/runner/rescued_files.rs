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

/// Whether an agent wrote the file. Anybody can put a file or a link into a spare directory. In a
/// private one, its owner was the agent before the agent became root.
pub(crate) fn is_own_file(path: &Path, file: &Metadata) -> bool {
    let is_owners =
        |directory: Metadata| directory.uid() == file.uid() && directory.mode() & 0o022 == 0;
    let in_private_directory =
        || path.parent().and_then(|it| it.metadata().ok()).is_some_and(is_owners);
    let user = rustix::process::geteuid();
    file.is_file()
        && file.nlink() <= 1
        && (file.uid() == user.as_raw() || (user.is_root() && in_private_directory()))
}

/// Opens an agent's regular file that has no other name. Any other is `PermissionDenied`.
pub(crate) fn open_own(path: &Path, flags: OFlags) -> io::Result<File> {
    let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let foreign = || io::Error::from(io::ErrorKind::PermissionDenied);
    let file = match rustix::fs::open(path, flags, Mode::RUSR | Mode::WUSR) {
        Err(Errno::LOOP | Errno::ISDIR | Errno::NXIO) => return Err(foreign()),
        opened => File::from(opened?),
    };
    if is_own_file(path, &file.metadata()?) { Ok(file) } else { Err(foreign()) }
}
