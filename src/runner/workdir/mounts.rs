//! What the mount that holds a path is like. A path need not exist yet.

use std::path::Path;

use rustix::fs::{AtFlags, CWD, StatVfsMountFlags, StatxFlags, statvfs, statx};

fn existing(path: &Path) -> &Path {
    path.ancestors().find(|path| path.exists()).unwrap_or(path)
}

pub fn is_same_mount(one: &Path, other: &Path) -> bool {
    // Before Linux 5.8 every mount has the id 0, and only the device tells them apart.
    let id = |path| {
        let found = statx(CWD, existing(path), AtFlags::empty(), StatxFlags::MNT_ID);
        found.map(|found| (found.stx_mnt_id, found.stx_dev_major, found.stx_dev_minor))
    };
    id(one) == id(other)
}

pub fn forbids_programs(path: &Path) -> bool {
    statvfs(existing(path)).is_ok_and(|mount| mount.f_flag.contains(StatVfsMountFlags::NOEXEC))
}
