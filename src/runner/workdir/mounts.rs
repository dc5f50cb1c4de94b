//! What the mount that holds a path is like. A path need not exist yet.

use std::path::Path;

use rustix::fs::{AtFlags, CWD, StatVfsMountFlags, StatxFlags, statvfs, statx};

fn existing(path: &Path) -> &Path {
    path.ancestors().find(|path| path.exists()).unwrap_or(path)
}

pub fn is_same_mount(one: &Path, other: &Path) -> bool {
    let id = |path| statx(CWD, existing(path), AtFlags::empty(), StatxFlags::MNT_ID);
    id(one).map(|found| found.stx_mnt_id) == id(other).map(|found| found.stx_mnt_id)
}

pub fn forbids_programs(path: &Path) -> bool {
    statvfs(existing(path)).is_ok_and(|mount| mount.f_flag.contains(StatVfsMountFlags::NOEXEC))
}
