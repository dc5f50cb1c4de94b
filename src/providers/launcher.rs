//! A script that the engine is given in place of a provider.
//!
//! Where the engine's environment asks for it, the script starts the provider behind a [`relay`],
//! which is how an apply gets its journal. It also saves time: every engine command hashes each
//! provider in full, which takes seconds for the large ones. The run's lock file gains the script's
//! hash beside the provider's own.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::package::{Files, h1_of};
use crate::cache::{key_for, sha256_of};
use crate::relay;

/// A smaller provider gains too little from the relay's shortcuts.
const LARGE_BYTES: u64 = 100 << 20;
const SHELL: &str = "/bin/sh";

#[derive(Clone)]
pub struct Launcher {
    name: String,
    script: String,
    /// The name under which the script finds the provider, at the top of the mirror. It is derived
    /// from the provider's hash, so that a lock file that admits the script admits no other build.
    link: String,
    pub h1: String,
    pub is_for_large_provider: bool,
}

impl Launcher {
    /// `h1` is the hash of `files`, and `mirror` the mirror's path as the run sees it. `None` if no
    /// script can start the provider.
    pub fn of(address: &str, h1: &str, files: &Files, mirror: &Path) -> Option<Self> {
        let program = format!("terraform-provider-{}", address.rsplit('/').next()?);
        // The engine runs the first file with such a name.
        let name = files.names().find(|name| {
            let rest = name.strip_prefix(&program).filter(|rest| !rest.contains('/'));
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['_', '.']))
        })?;
        let link = key_for(h1);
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
        Path::new(SHELL).exists().then(|| Self {
            name: name.to_owned(),
            script,
            link,
            h1,
            is_for_large_provider: files.bytes() >= LARGE_BYTES,
        })
    }

    /// Where the script expects the provider's directory, or a link to it.
    pub fn provider_in(&self, mirror: &Path) -> PathBuf {
        mirror.join(&self.link)
    }

    /// Writes the script into the empty directory `dir`.
    pub fn write(&self, dir: &Path) -> io::Result<()> {
        fs_err::write(dir.join(&self.name), &self.script)?;
        fs_err::set_permissions(dir.join(&self.name), Permissions::from_mode(0o555))
    }
}
