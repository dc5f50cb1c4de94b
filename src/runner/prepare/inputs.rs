//! Files that the agent writes for the run to read: the CA bundle, and the engine's link on `PATH`.

use std::path::{Path, PathBuf};

use super::path_grants::PathGrants;
use crate::problem::Result;
use crate::protocol::EngineKind;
use crate::runner::context::Context;
use crate::runner::environment::Variables;
use crate::runner::workdir::files::{own_directory, write_private_parts};
use crate::runner::workdir::{Workdir, input};

const STANDARD_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// The variables that name a CA bundle for the engine, git, and tools that provisioners call.
const CA_VARIABLES: &[&str] = &[
    "SSL_CERT_FILE",
    "GIT_SSL_CAINFO",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
];

/// The run's `PATH`: the directory with the engine's link, then each directory of the agent's
/// `PATH` that the run may read.
pub fn search_path(workdir: &Workdir, grants: &PathGrants<'_>) -> Result<Vec<PathBuf>> {
    own_directory(&workdir.real(input("bin")), 0o700)?;
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    let mut path = vec![workdir.seen(input("bin"))];
    for directory in std::env::split_paths(&inherited).chain(std::env::split_paths(STANDARD_PATH)) {
        if directory.is_absolute() && !path.contains(&directory) && grants.covers(&directory) {
            path.push(directory);
        }
    }
    Ok(path)
}

pub fn link_engine(workdir: &Workdir, program: &Path, kind: EngineKind) -> Result<()> {
    Ok(fs_err::os::unix::fs::symlink(program, workdir.real(input("bin")).join(kind.program()))?)
}

/// Gives the run the CA certificates that the agent trusts, if they differ from the system's.
pub fn trusted_roots(context: Context<'_>, workdir: &Workdir) -> Result<Variables> {
    let network = &context.settings.network;
    if !network.has_own_roots() {
        return Ok(Variables::new());
    }
    let bundle = network.trusted_roots_as_pem()?;
    write_private_parts(&workdir.real(input("ca.pem")), bundle)?;
    Ok(CA_VARIABLES
        .iter()
        .map(|&name| (name.to_owned(), workdir.seen_text(input("ca.pem"))))
        .collect())
}
