//! Moves the supervisor into mount, PID and IPC namespaces of its own.

use rustix::mount::{MountPropagationFlags, mount_change};
use rustix::process::{WaitOptions, getegid, geteuid, waitpid};
use rustix::thread::UnshareFlags;

use super::idmap::OwnerMaps;
use super::{Policy, sys, view};
use crate::problem::{Explain, Result};

/// Gets the privileges that it takes to make namespaces.
pub fn prepare(policy: &Policy) -> Result<OwnerMaps> {
    let owner_maps = OwnerMaps::prepare(policy);
    // Root must keep its real privileges to change user later. Anyone else gets the privileges for
    // mounting from a user namespace.
    if policy.layers.user.is_none() {
        enter_user_namespace().explain("cannot enter a user namespace")?;
    }
    Ok(owner_maps)
}

/// Enters the namespaces, and returns in a new process that is PID 1 there. When that ends, the
/// kernel ends all the others.
pub fn enter(policy: &Policy, owner_maps: &OwnerMaps) -> Result<()> {
    sys::unshare(UnshareFlags::NEWNS | UnshareFlags::NEWPID | UnshareFlags::NEWIPC)
        .explain("cannot enter new namespaces")?;
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
        .explain("cannot keep mounts from reaching the host")?;
    if let Some(first_process) =
        sys::fork().explain("cannot start the namespace's first process")?
    {
        let _ = waitpid(Some(first_process), WaitOptions::empty());
        std::process::exit(0);
    }
    view::build(policy, owner_maps)
}

fn enter_user_namespace() -> std::io::Result<()> {
    let (uid, gid) = (geteuid().as_raw(), getegid().as_raw());
    sys::unshare(UnshareFlags::NEWUSER)?;
    fs_err::write("/proc/self/setgroups", "deny")?;
    fs_err::write("/proc/self/uid_map", format!("{uid} {uid} 1"))?;
    fs_err::write("/proc/self/gid_map", format!("{gid} {gid} 1"))
}
