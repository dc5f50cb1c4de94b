//! Puts a launcher in the place of a provider that `init` installed from elsewhere than the cache.

use std::io;
use std::path::Path;

use super::cached_provider::{create_readable, link};
use super::installed::Directory;
use super::launcher::Launcher;
use crate::tree;

/// Replaces `installed`, in `.terraform/providers`, with a link to the launcher, as `init` would have
/// made for an offered provider. `copy` is where else the run finds the provider's files. Without
/// one, they are moved into the mirror.
///
/// `init` may have run code, so only new names at the top of the mirror are written to.
pub fn swap(
    launcher: &Launcher,
    installed: &Path,
    copy: Option<&Path>,
    mirror: &Directory,
) -> io::Result<()> {
    let provider = launcher.provider_in(&mirror.real);
    // One build may be installed under two addresses.
    let is_in_place = provider.symlink_metadata().is_ok();
    match copy {
        _ if is_in_place => {}
        Some(copy) => link(&provider, copy)?,
        None => fs_err::rename(installed, &provider)?,
    }
    let name = format!("launcher-{}", hex::encode(rand::random::<[u8; 8]>()));
    create_readable(&mirror.real.join(&name))?;
    launcher.write(&mirror.real.join(&name))?;
    if installed.is_symlink() {
        fs_err::remove_file(installed)?;
    } else if installed.exists() {
        tree::remove(installed)?;
    }
    link(installed, &mirror.seen.join(name))
}
