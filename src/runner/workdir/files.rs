//! File operations on trees that run code could have written. None of them follows a link.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use tokio::net::UnixListener;

use crate::problem::{Explain, Problem, Result};
use crate::sandbox::User;
use crate::tree;

/// Runs blocking file work on another thread, so that heartbeats and signals are still handled.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await?
}

/// Opens a directory beneath `root`, refusing a link at any step.
pub fn open_directory(root: &Path, relative: &Path) -> io::Result<OwnedFd> {
    let flags = OFlags::DIRECTORY | OFlags::PATH | OFlags::CLOEXEC;
    let mut directory = rustix::fs::open(root, flags, Mode::empty())?;
    for component in relative.components() {
        let Component::Normal(name) = component else {
            return Err(io::Error::other("the path leaves its directory"));
        };
        directory = rustix::fs::openat(&directory, name, flags | OFlags::NOFOLLOW, Mode::empty())?;
    }
    Ok(directory)
}

/// Opens a regular file beneath `root`, refusing links, and FIFOs that would block.
pub fn open_regular(root: &Path, relative: &Path) -> io::Result<File> {
    let directory = open_directory(root, relative.parent().unwrap_or(relative))?;
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::openat(
        directory,
        relative.file_name().unwrap_or_default(),
        flags,
        Mode::empty(),
    )?);
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("not a regular file")) }
}

/// Opens the same file again, whatever has become of its name.
pub fn reopen_for_writing(file: &File) -> io::Result<File> {
    File::options().read(true).write(true).open(path_of(file))
}

/// Replaces whatever is at a path beneath `root` with a listening socket.
pub fn listen(root: &Path, relative: &Path) -> Result<UnixListener> {
    let directory = open_directory(root, relative.parent().unwrap_or(relative))?;
    // The real path may be too long for a socket's address.
    let path = path_of(&directory).join(relative.file_name().unwrap_or_default());
    remove(&path)?;
    Ok(UnixListener::bind(path)?)
}

fn path_of(open: &impl AsRawFd) -> PathBuf {
    PathBuf::from(format!("/proc/self/fd/{}", open.as_raw_fd()))
}

/// Replaces whatever is at `path` with a file that only its owner can read.
pub fn write_private(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    write_private_parts(path, [content])
}

pub fn write_private_parts(
    path: &Path,
    parts: impl IntoIterator<Item = impl AsRef<[u8]>>,
) -> Result<()> {
    remove(path)?;
    let file = File::options().write(true).create_new(true).mode(0o600).open(path);
    file.and_then(|mut file| parts.into_iter().try_for_each(|part| file.write_all(part.as_ref())))
        .explain(format_args!("cannot write `{}`", path.display()))
}

/// Makes a directory with exactly `mode`, whatever the umask. An existing one must belong to this
/// user, which makes a fixed name in a shared directory such as `/tmp` safe to use.
pub fn own_directory(path: &Path, mode: u32) -> Result<()> {
    let made = std::fs::DirBuilder::new().mode(mode).create(path);
    if !matches!(&made, Err(error) if error.kind() == io::ErrorKind::AlreadyExists) {
        made.explain(format_args!("cannot create `{}`", path.display()))?;
    }
    let found = fs_err::symlink_metadata(path)?;
    if !found.is_dir() || found.uid() != rustix::process::geteuid().as_raw() {
        return Err(Problem::new(format!("`{}` is not a directory of this user", path.display())));
    }
    Ok(fs_err::set_permissions(path, Permissions::from_mode(mode))?)
}

/// Removes a file, link or tree, if there is one. No process may be writing to it.
pub fn remove(path: &Path) -> Result<()> {
    let removed = match path.symlink_metadata() {
        Err(_) => Ok(()),
        Ok(found) if !found.is_dir() => fs_err::remove_file(path),
        Ok(_) => tree::remove(path),
    };
    Ok(removed?)
}

/// Gives a tree to the run's user, if that is not the agent's. No process may be writing to it.
pub fn hand_over(root: &Path, user: Option<User>) -> Result<()> {
    let Some(User { uid, gid }) = user else { return Ok(()) };
    tree::walk(root)
        .try_for_each(|entry| fs_err::os::unix::fs::lchown(entry?.path(), Some(uid), Some(gid)))
        .explain("cannot hand the work directory to the run's user")
}

/// Lets the run's group read a tree, which stays the agent's.
pub fn lend(root: &Path, User { gid, .. }: User) -> Result<()> {
    let lend_one = |entry: walkdir::DirEntry| {
        fs_err::os::unix::fs::lchown(entry.path(), None, Some(gid))?;
        if entry.path_is_symlink() {
            return Ok(());
        }
        let own = entry.metadata()?.mode() & 0o700;
        fs_err::set_permissions(entry.path(), Permissions::from_mode(own | (own & 0o500) >> 3))
    };
    tree::walk(root)
        .try_for_each(|entry| lend_one(entry?))
        .explain("cannot let the run read its inputs")
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn only_a_regular_file_reached_without_a_link_is_opened() {
        let root = tempfile::tempdir().unwrap();
        let at = |name: &str| root.path().join(name);
        fs_err::create_dir(at("dir")).unwrap();
        fs_err::write(at("dir/file"), "x").unwrap();
        symlink("dir", at("dir-link")).unwrap();
        symlink("dir/file", at("file-link")).unwrap();
        rustix::fs::mkfifoat(rustix::fs::CWD, at("fifo"), Mode::RUSR).unwrap();

        assert!(open_regular(root.path(), Path::new("dir/file")).is_ok());
        for refused in
            ["dir-link/file", "file-link", "fifo", "dir", "dir/../dir/file", "/etc/hosts"]
        {
            assert!(open_regular(root.path(), Path::new(refused)).is_err(), "{refused}");
        }
    }
}
