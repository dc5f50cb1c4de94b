//! The SSH settings and the key with which git fetches modules.

use std::path::{Path, PathBuf};

use super::context::Context;
use super::environment::Variables;
use super::workdir::files::{remove, write_private};
use super::workdir::{HOME, Workdir, input};
use crate::problem::{Explain, Result};

/// Makes git's `ssh` check host keys and never prompt. It is also pointed at the run's own
/// `~/.ssh`, because `ssh` takes the home directory from the password file and not from `HOME`.
pub fn configure(context: Context<'_>, workdir: &Workdir) -> Result<Variables> {
    let known_hosts = match &context.settings.ssh_known_hosts_file {
        Some(file) => fs_err::read_to_string(file).hint("correct OUTRIDER_SSH_KNOWN_HOSTS_FILE")?,
        None => String::new(),
    };
    write_private(&workdir.real(input("known_hosts")), unix_text(&known_hosts))?;
    let (known_hosts, key) =
        (workdir.seen_text(input("known_hosts")), workdir.seen_text(input("ssh_key")));
    let (config, own) = (input("ssh_config"), workdir.seen_text(Path::new(HOME).join(".ssh")));
    let keys = ["ed25519", "ecdsa", "rsa"].map(|kind| format!("IdentityFile {own}/id_{kind}\n"));
    write_private(&workdir.real(&config), format!("Include {own}/config\n{}", keys.concat()))?;
    let config = workdir.seen_text(config);
    // A shell reads this line. The agent made the paths, and they hold only letters, digits and
    // `/-_.`.
    let command = format!(
        "ssh -F {config} -o BatchMode=yes -o StrictHostKeyChecking=yes -o ConnectTimeout=30 \
         -o 'UserKnownHostsFile={known_hosts} {own}/known_hosts' -o IdentitiesOnly=yes -o IdentityFile={key}"
    );
    Ok(Variables::from([("GIT_SSH_COMMAND".to_owned(), command)]))
}

/// The key for fetching modules. It is on disk only during `get`, so providers never see it.
pub struct SshKey(PathBuf);

impl SshKey {
    pub fn install(context: Context<'_>, workdir: &Workdir) -> Result<Option<Self>> {
        let key = match (&context.job.ssh_key, &context.settings.ssh_key_file) {
            (Some(key), _) => key.expose().to_owned(),
            (None, Some(file)) => {
                fs_err::read_to_string(file).hint("correct OUTRIDER_SSH_KEY_FILE")?
            }
            (None, None) => return Ok(None),
        };
        context.secrets.add(&key);
        let installed = Self(workdir.real(input("ssh_key")));
        write_private(&installed.0, unix_text(&key))?;
        workdir.hand_over(input("ssh_key"))?;
        Ok(Some(installed))
    }

    pub fn remove(self) -> Result<()> {
        remove(&self.0)
    }
}

/// Normalizes a file for OpenSSH, which rejects a BOM, CRLF, and a key without a final newline.
fn unix_text(text: &str) -> String {
    crate::hcl::without_bom(text).trim().lines().flat_map(|line| [line, "\n"]).collect()
}
