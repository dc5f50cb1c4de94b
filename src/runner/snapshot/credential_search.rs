//! Finds a plan job's credentials in the files that it wrote. The apply has other credentials, and a
//! snapshot outlives both jobs.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::path::Path;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use memchr::memmem::Finder;

use crate::runner::credentials::vault_tokens;
use crate::runner::environment::is_secret;
use crate::runner::workbench::Prepared;
use crate::runner::workdir::HOME;

/// A shorter value, such as `false`, is in too many files by chance.
const MIN_NEEDLE_BYTES: usize = 6;
const READ_BYTES: u64 = 256 << 10;

/// Where tools keep logins beneath the home directory. The agent does not know these values, since
/// they were fetched with the job's.
const STORES: &str = ".aws/boto/cache .aws/cli/cache .aws/credentials .aws/login .aws/sso/cache \
    .azure .config/gcloud .config/gh/hosts.yml .config/helm/registry/config.json \
    .docker/config.json .git-credentials .kube/cache .kube/gke_gcloud_auth_plugin_cache .netrc \
    .ssh/id_ecdsa .ssh/id_ed25519 .ssh/id_rsa .terraform.d/credentials.tfrc.json .vault-token";

/// `path` is relative to the work directory.
pub fn is_a_store(path: &Path) -> bool {
    let in_home = path.strip_prefix(HOME);
    in_home.is_ok_and(|path| STORES.split_whitespace().any(|store| path == Path::new(store)))
}

/// The values to search for: as they are, in Base64, and decoded from it.
pub struct Needles(Vec<Finder<'static>>);

impl Needles {
    /// Of Terraform variables only the ephemeral ones count, since the saved plan holds the others.
    pub fn of(prepared: &Prepared<'_>) -> Self {
        let (job, settings) = (prepared.session.context.job, prepared.session.context.settings);
        let is_ephemeral = |name: &str| prepared.manifest.ephemeral_variables.contains(name);
        let is_marked = |name: &str| job.environment.iter().any(|v| v.sensitive && v.key == name);
        let mut environment = prepared.environment.all();
        environment.retain(|name, value| match name.strip_prefix("TF_VAR_") {
            Some(variable) => is_ephemeral(variable),
            None => is_secret(name, value, is_marked(name)),
        });
        let backend = job.backend.iter().flatten();
        let backend = backend.filter(|v| is_secret(&v.key, v.value.expose(), v.sensitive));
        let ephemeral = job.variables.iter().filter(|variable| is_ephemeral(&variable.key));
        let given = (backend.chain(ephemeral).map(|variable| &variable.value))
            .chain(&job.token)
            .chain(&job.ssh_key)
            .chain(job.shared_states.as_ref().map(|shared| &shared.token))
            .chain(job.identities.values())
            .map(|secret| secret.expose().to_owned());
        let operators_key = settings.ssh_key_file.iter().flat_map(std::fs::read_to_string);
        let from_files = operators_key.chain(vault_tokens(&prepared.workdir));
        Self::new(given.chain(environment.into_values()).chain(from_files))
    }

    fn new(values: impl Iterator<Item = String>) -> Self {
        let forms: BTreeSet<_> = values
            .filter(|value| value.trim().len() >= MIN_NEEDLE_BYTES)
            .flat_map(|value| {
                let value = value.trim();
                // The last, partial group of Base64 depends on what follows the value.
                let whole_groups = &value.as_bytes()[..value.len() / 3 * 3];
                // A key file is often given in Base64, for a hook to decode.
                let decoded = BASE64_STANDARD.decode(String::from_iter(value.split_whitespace()));
                let decoded = decoded.unwrap_or_default().trim_ascii().to_vec();
                [value.into(), BASE64_STANDARD.encode(whole_groups).into_bytes(), decoded]
            })
            .filter(|form| form.len() >= MIN_NEEDLE_BYTES)
            .collect();
        Self(forms.iter().map(|form| Finder::new(form).into_owned()).collect())
    }

    pub fn are_in(&self, mut file: impl Read) -> io::Result<bool> {
        let Some(longest) = self.0.iter().map(|finder| finder.needle().len()).max() else {
            return Ok(false);
        };
        let mut window = Vec::new();
        while file.by_ref().take(READ_BYTES).read_to_end(&mut window)? > 0 {
            if self.0.iter().any(|finder| finder.find(&window).is_some()) {
                return Ok(true);
            }
            window.drain(..window.len().saturating_sub(longest));
        }
        Ok(false)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_found_across_two_reads_and_a_short_one_nowhere() {
        let needles = Needles::new(["a-long-token\n", "true"].map(str::to_owned).into_iter());
        for before in READ_BYTES as usize - 13..=READ_BYTES as usize {
            let text = " ".repeat(before) + "a-long-token";
            assert!(needles.are_in(text.as_bytes()).unwrap());
        }
        assert!(!needles.are_in(&b"true a-long-toke"[..]).unwrap());
    }
}
