//! Files that the agent writes for the run to read: CA roots, SSH settings and the engine's own name.

use std::path::{Path, PathBuf};

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use rustls::pki_types::CertificateDer;

use super::Context;
use super::environment::Variables;
use super::files::{own_directory, remove, write_private, write_private_parts};
use super::reach::Reach;
use super::workdir::{HOME, INPUTS, Workdir};
use crate::problem::{Explain, Result};
use crate::protocol::EngineKind;

const STANDARD_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Each of these names the CA bundle for the engine, git, or a tool that provisioners often call.
const CA_VARIABLES: &[&str] = &[
    "SSL_CERT_FILE",
    "GIT_SSL_CAINFO",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
];

pub fn input(name: &str) -> PathBuf {
    Path::new(INPUTS).join(name)
}

/// The run's `PATH`: the engine, under its usual name, then whatever of the agent's the run can read.
pub fn search_path(workdir: &Workdir, reach: &Reach<'_>) -> Result<Vec<PathBuf>> {
    own_directory(&workdir.real(input("bin")), 0o700)?;
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    let mut path = vec![workdir.seen(input("bin"))];
    for directory in std::env::split_paths(&inherited).chain(std::env::split_paths(STANDARD_PATH)) {
        if directory.is_absolute() && !path.contains(&directory) && reach.covers(&directory) {
            path.push(directory);
        }
    }
    Ok(path)
}

pub fn link_engine(workdir: &Workdir, program: &Path, kind: EngineKind) -> Result<()> {
    Ok(fs_err::os::unix::fs::symlink(program, workdir.real(input("bin")).join(kind.program()))?)
}

/// Gives the run the roots that the agent trusts, if they are not simply the system's.
pub fn trusted_roots(context: Context<'_>, workdir: &Workdir) -> Result<Variables> {
    let network = &context.settings.network;
    if !network.has_own_roots() {
        return Ok(Variables::new());
    }
    let as_pem = |certificate: CertificateDer| {
        let lines = certificate.chunks(48).map(|line| BASE64_STANDARD.encode(line) + "\n");
        let lines = String::from_iter(lines);
        format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n")
    };
    let bundle = network.trusted_roots()?.into_iter().map(as_pem);
    write_private_parts(&workdir.real(input("ca.pem")), bundle)?;
    Ok(CA_VARIABLES
        .iter()
        .map(|&name| (name.to_owned(), workdir.seen_text(input("ca.pem"))))
        .collect())
}

/// Makes git's `ssh` check host keys and never prompt. It also gets the run's own `~/.ssh`, which it
/// would look for in the home that the password file names.
pub fn ssh_command(context: Context<'_>, workdir: &Workdir) -> Result<Variables> {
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
    // The shell reads this line. The paths are ours, and hold only letters, digits and `/-_.`.
    let command = format!(
        "ssh -F {config} -o BatchMode=yes -o StrictHostKeyChecking=yes -o ConnectTimeout=30 \
         -o 'UserKnownHostsFile={known_hosts} {own}/known_hosts' -o IdentitiesOnly=yes -o IdentityFile={key}"
    );
    Ok(Variables::from([("GIT_SSH_COMMAND".to_owned(), command)]))
}

/// The key for fetching modules. It is on disk only while this lives, so providers never see it.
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

/// OpenSSH takes no BOM, no CRLF and no key without a last newline.
fn unix_text(text: &str) -> String {
    crate::hcl::without_bom(text).trim().lines().flat_map(|line| [line, "\n"]).collect()
}
