//! Puts the carried files where the plan had them.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::carried::TREES;
use crate::problem::{Explain, Result};
use crate::runner::workdir::files::{open_directory, remove};
use crate::runner::workdir::{STAGING, Workdir};

/// Moves the carried files into the work directory. Call it after the sandbox is built and before
/// any run code starts: this job's own links and mount points are then in place, and no file from
/// the plan can displace or redirect them.
pub fn restore(workdir: &Workdir) -> Result<()> {
    let staging = workdir.real(STAGING);
    for tree in TREES {
        if open_directory(&staging, Path::new(tree)).is_ok() && workdir.real(tree).is_dir() {
            workdir.hand_over(Path::new(STAGING).join(tree))?;
            merge(&staging.join(tree), &workdir.real(tree))
                .explain("cannot restore the files that the plan wrote")?;
        }
    }
    remove(&staging)
}

/// Moves the entries of `from` into `into`, where an existing entry wins. No link is followed.
fn merge(from: &Path, into: &Path) -> io::Result<()> {
    let writable = Permissions::from_mode(0o700);
    fs_err::set_permissions(from, writable.clone())?;
    for entry in fs_err::read_dir(from)?.collect::<io::Result<Vec<_>>>()? {
        let (source, target) = (entry.path(), into.join(entry.file_name()));
        let found = fs_err::symlink_metadata(&source)?;
        match target.symlink_metadata() {
            Ok(present) if present.is_dir() && found.is_dir() => merge(&source, &target)?,
            Ok(_) => {}
            Err(_) if found.is_dir() => {
                // Only a writable directory can be moved to another parent.
                fs_err::set_permissions(&source, writable.clone())?;
                fs_err::rename(&source, &target)?;
                fs_err::set_permissions(&target, found.permissions())?;
            }
            Err(_) => fs_err::rename(&source, &target)?,
        }
    }
    Ok(())
}
