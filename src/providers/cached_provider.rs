//! A cached provider that is on offer to a run.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::launcher::Launcher;
use super::package::Package;
use crate::cache::Entry;

pub struct CachedProvider {
    pub package: Package,
    pub entry: Entry,
    pub dir: PathBuf,
    pub launcher: Option<Launcher>,
}

impl CachedProvider {
    /// The hashes that a lock file needs: the provider's own, for a node that has not cached it,
    /// and the launcher's.
    pub fn hashes(&self) -> impl Iterator<Item = &str> {
        let launcher = self.launcher.as_ref().map(|launcher| launcher.h1.as_str());
        [self.package.h1.as_str()].into_iter().chain(launcher)
    }

    pub fn put_in(&self, mirror: &Path, place: &Path) -> io::Result<()> {
        let Some(launcher) = &self.launcher else { return link(&mirror.join(place), &self.dir) };
        create_readable(&mirror.join(place))?;
        launcher.write(&mirror.join(place))?;
        // One build may be on offer under two addresses.
        let provider = launcher.provider_in(mirror);
        if provider.is_symlink() { Ok(()) } else { link(&provider, &self.dir) }
    }
}

pub fn link(link: &Path, target: &Path) -> io::Result<()> {
    link.parent().map_or(Ok(()), create_readable)?;
    fs_err::os::unix::fs::symlink(target, link)
}

pub fn create_readable(dir: &Path) -> io::Result<()> {
    let missing: Vec<_> = dir.ancestors().take_while(|dir| !dir.exists()).collect();
    for dir in missing.into_iter().rev() {
        fs_err::create_dir(dir)?;
        fs_err::set_permissions(dir, Permissions::from_mode(0o755))?;
    }
    Ok(())
}
