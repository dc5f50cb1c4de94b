//! A small stand-in for a large provider.
//!
//! Every engine command hashes each provider in full, which takes seconds for the large ones. The
//! cache knows their hashes already, so the engine is given a script that starts the provider, and the
//! run's lock file gains that script's hash beside the provider's own. Where the engine's environment
//! asks for it, the script starts the provider behind a [`relay`].

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::package::{Files, Package, h1_of};
use crate::cache::{key_for, sha256_of};
use crate::relay;

/// A smaller provider is hashed in a tenth of a second.
const MIN_BYTES: u64 = 100 << 20;
const SHELL: &str = "/bin/sh";

pub struct Launcher {
    name: String,
    script: String,
    /// The name of a link to the provider, at the top of the mirror. It is derived from the
    /// provider's hash, so that a lock file that admits the script admits no other build.
    link: String,
    pub h1: String,
}

impl Launcher {
    /// `mirror` is the mirror's path as the run sees it. `None` if the provider is small, or no
    /// script can start it.
    pub fn of(package: &Package, files: &Files, mirror: &Path) -> Option<Self> {
        let program = format!("terraform-provider-{}", package.address.rsplit('/').next()?);
        // The engine runs the first file with such a name.
        let name = files.names().find(|name| {
            let rest = name.strip_prefix(&program).filter(|rest| !rest.contains('/'));
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['_', '.']))
        })?;
        let link = key_for(&package.h1);
        let target = mirror.join(&link).join(name);
        let target = target.to_str().filter(|target| !target.contains('\''))?;
        let relay = format!("\"${}\" {}", relay::PROGRAM_VARIABLE, relay::ARGUMENT);
        // The script probes the relay first, since an upgrade may have replaced it with a file that
        // the run may not execute. Saved plans hold the script's hash, so keep its bytes stable.
        let script = format!(
            "#!{SHELL}\nset -- '{target}' \"$@\"\n{relay} {} 2>/dev/null && exec {relay} \"$@\"\nexec \"$@\"\n",
            relay::PROBE
        );
        let h1 = h1_of([(name, sha256_of(script.as_bytes()).ok()?)]);
        (files.bytes() >= MIN_BYTES && Path::new(SHELL).exists()).then(|| Self {
            name: name.to_owned(),
            script,
            link,
            h1,
        })
    }

    /// Writes the script into `dir`, which is in `mirror`, for the provider in `provider_dir`.
    pub fn write(&self, mirror: &Path, dir: &Path, provider_dir: &Path) -> std::io::Result<()> {
        fs_err::write(dir.join(&self.name), &self.script)?;
        fs_err::set_permissions(dir.join(&self.name), Permissions::from_mode(0o555))?;
        // One build may be on offer under two addresses.
        if mirror.join(&self.link).is_symlink() {
            Ok(())
        } else {
            fs_err::os::unix::fs::symlink(provider_dir, mirror.join(&self.link))
        }
    }
}
