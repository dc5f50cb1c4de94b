//! Finds a plan job's credentials in the files that it wrote. Such files stay out of the snapshot,
//! which outlives the job, and the apply gets credentials of its own.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::path::Path;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use memchr::memmem::Finder;

use crate::runner::workdir::HOME;

/// A shorter value, such as `false`, is in too many files by chance.
const MIN_SEARCHED_BYTES: usize = 6;
const READ_BYTES: u64 = 256 << 10;

/// Where tools keep logins beneath the home directory. The agent cannot search for these values,
/// since the tools obtained them in exchange for the job's credentials.
const LOGIN_STORES: &str = ".aws/boto/cache .aws/cli/cache .aws/credentials .aws/login .aws/sso/cache \
    .azure .config/gcloud .config/gh/hosts.yml .config/helm/registry/config.json \
    .docker/config.json .git-credentials .kube/cache .kube/gke_gcloud_auth_plugin_cache .netrc \
    .ssh/id_ecdsa .ssh/id_ed25519 .ssh/id_rsa .terraform.d/credentials.tfrc.json .vault-token";

/// Whether `path`, relative to the work directory, is where a tool keeps a login.
pub fn is_login_store(path: &Path) -> bool {
    let in_home = path.strip_prefix(HOME);
    in_home.is_ok_and(|path| LOGIN_STORES.split_whitespace().any(|store| path == Path::new(store)))
}

/// The values to search for: as they are, in Base64, and decoded from it.
pub struct CredentialSearch(Vec<Finder<'static>>);

impl CredentialSearch {
    pub fn new(values: impl Iterator<Item = String>) -> Self {
        let forms: BTreeSet<_> = values
            .filter(|value| value.trim().len() >= MIN_SEARCHED_BYTES)
            .flat_map(|value| {
                let value = value.trim();
                // The last, partial group of Base64 depends on what follows the value.
                let whole_groups = &value.as_bytes()[..value.len() / 3 * 3];
                // A key file is often given in Base64, for a hook to decode.
                let decoded = BASE64_STANDARD.decode(String::from_iter(value.split_whitespace()));
                let decoded = decoded.unwrap_or_default().trim_ascii().to_vec();
                [value.into(), BASE64_STANDARD.encode(whole_groups).into_bytes(), decoded]
            })
            .filter(|form| form.len() >= MIN_SEARCHED_BYTES)
            .collect();
        Self(forms.iter().map(|form| Finder::new(form).into_owned()).collect())
    }

    pub fn finds_any_in(&self, mut file: impl Read) -> io::Result<bool> {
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
        let search =
            CredentialSearch::new(["a-long-token\n", "true"].map(str::to_owned).into_iter());
        for before in READ_BYTES as usize - 13..=READ_BYTES as usize {
            let text = " ".repeat(before) + "a-long-token";
            assert!(search.finds_any_in(text.as_bytes()).unwrap());
        }
        assert!(!search.finds_any_in(&b"true a-long-toke"[..]).unwrap());
    }
}
