//! Lets the unprivileged user use a granted path that belongs to someone else, such as root's
//! `~/.aws`, without changing the path's modes.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::Path;

use rustix::process::{WaitOptions, waitpid};
use rustix::thread::UnshareFlags;

use super::{Policy, User, sys};

/// For each owner of a granted path, a user namespace that shows that owner as the run's user.
#[derive(Default)]
pub struct OwnerMaps(HashMap<(u32, u32), File>);

impl OwnerMaps {
    /// Creates the namespaces. Where the kernel refuses one, the path's ordinary modes decide
    /// access.
    pub fn prepare(policy: &Policy) -> Self {
        let mut maps = Self::default();
        let Some(user) = policy.layers.user else { return maps };
        let owners = policy
            .grants
            .iter()
            .filter(|grant| grant.as_owner)
            .filter_map(|grant| owner(&grant.source));
        for owner in owners.filter(|&(uid, _)| uid != user.uid) {
            if !maps.0.contains_key(&owner)
                && let Ok(namespace) = user_namespace(owner, user)
            {
                maps.0.insert(owner, namespace);
            }
        }
        maps
    }

    pub fn for_path(&self, path: &Path) -> Option<BorrowedFd<'_>> {
        self.0.get(&owner(path)?).map(File::as_fd)
    }
}

fn owner(path: &Path) -> Option<(u32, u32)> {
    path.metadata().ok().map(|file| (file.uid(), file.gid()))
}

/// Creates a user namespace that maps the owner to `user`. A namespace needs a process in it, so a
/// child holds it until it is mapped and opened.
fn user_namespace((uid, gid): (u32, u32), user: User) -> io::Result<File> {
    let (mut parent_end, mut child_end) = UnixStream::pair()?;
    let Some(child) = sys::fork()? else {
        drop(parent_end);
        if sys::unshare(UnshareFlags::NEWUSER).and_then(|()| child_end.write_all(&[0])).is_ok() {
            let _ = child_end.read(&mut [0]);
        }
        std::process::exit(0);
    };
    drop(child_end);
    let namespace = parent_end.read_exact(&mut [0]).and_then(|()| {
        std::fs::write(format!("/proc/{child}/uid_map"), format!("{uid} {} 1", user.uid))?;
        std::fs::write(format!("/proc/{child}/gid_map"), format!("{gid} {} 1", user.gid))?;
        File::open(format!("/proc/{child}/ns/user"))
    });
    drop(parent_end);
    waitpid(Some(child), WaitOptions::empty())?;
    namespace
}
