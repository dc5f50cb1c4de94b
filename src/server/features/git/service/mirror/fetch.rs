//! Talks to a Git server, within the limits of size and time.

use std::collections::BTreeMap;
use std::time::Duration;

use walkdir::WalkDir;

use super::cache::{CA_FILE, Mirror};
use super::objects::ObjectId;
use super::program::{Git, unavailable};
use crate::server::base::{Failure, Result, fingerprint};
use crate::server::features::git_hosts::service::Remote;

const SIZE_CHECK_PAUSE: Duration = Duration::from_millis(100);
/// Anyone may open a pull request from a fork, so those get less room.
const MAX_FORK_BYTES: u64 = 128 << 20;

impl Mirror {
    /// The commit of each of the server's branches.
    pub async fn branches(&self, remote: &Remote) -> Result<BTreeMap<String, ObjectId>> {
        let listed = self.ask(remote, "--heads", &[]).await?;
        let branch = |line: &str| {
            let (commit, name) = line.split_once("\trefs/heads/")?;
            Some((name.to_owned(), commit.parse().ok()?))
        };
        Ok(listed.lines().filter_map(branch).collect())
    }

    /// The commit of each of the server's tags.
    pub async fn tags(&self, remote: &Remote) -> Result<BTreeMap<String, String>> {
        let listed = self.ask(remote, "--tags", &[]).await?;
        // An annotated tag is followed by a line with its commit, which then takes its place.
        let tag = |line: &str| {
            let (commit, name) = line.split_once("\trefs/tags/")?;
            Some((name.trim_end_matches("^{}").to_owned(), commit.to_owned()))
        };
        let mut tags = BTreeMap::new();
        tags.extend(listed.lines().filter_map(tag));
        Ok(tags)
    }

    pub async fn default_branch(&self, remote: &Remote) -> Result<Option<String>> {
        let listed = self.ask(remote, "--symref", &["HEAD"]).await?;
        let branch = |line: &str| {
            Some(line.strip_prefix("ref: refs/heads/")?.strip_suffix("\tHEAD")?.to_owned())
        };
        Ok(listed.lines().find_map(branch))
    }

    async fn ask(&self, remote: &Remote, option: &str, patterns: &[&str]) -> Result<String> {
        let git = self.git("ls-remote", &[&[option, remote.url.as_str()], patterns].concat());
        Ok(String::from_utf8_lossy(&self.call(git, remote).await?).into_owned())
    }

    /// Makes sure that the mirror has `commit`, which the server has under `name`.
    pub async fn obtain(&self, remote: &Remote, commit: &ObjectId, name: &str) -> Result<()> {
        self.obtain_within(remote, commit, name, self.limits.fetch_bytes()).await
    }

    pub async fn obtain_fork(&self, remote: &Remote, commit: &ObjectId, name: &str) -> Result<()> {
        self.obtain_within(remote, commit, name, MAX_FORK_BYTES.min(self.limits.fetch_bytes()))
            .await
    }

    /// Whether the mirror has, or can get, a commit that may be on no branch any more.
    pub async fn recover(&self, remote: &Remote, commit: &ObjectId) -> bool {
        self.obtain(remote, commit, commit.as_str()).await.is_ok()
    }

    async fn obtain_within(
        &self,
        remote: &Remote,
        commit: &ObjectId,
        name: &str,
        limit: u64,
    ) -> Result<()> {
        if self.has(commit).await? {
            return Ok(());
        }
        self.fetch(self.fetching(remote, name), remote, limit).await?;
        if self.has(commit).await? {
            return Ok(());
        }
        Err(unavailable(format!("{} does not have {commit} under {name} now", remote.url)))
    }

    /// The command that fetches `name`: a ref, a commit, or a pattern with one `*`.
    pub(super) fn fetching(&self, remote: &Remote, name: &str) -> Git {
        // A ref of our own tells the next fetch what is here. Its name can clash with no other.
        let own = fingerprint(&format!("{} {name}", remote.url));
        let spec =
            format!("+{name}:refs/fetched/{own}{}", if name.contains('*') { "/*" } else { "" });
        let (url, options) = (remote.url.as_str(), ["-q", "--no-tags", "--no-recurse-submodules"]);
        self.git("fetch", &[&options[..], &[url, &spec]].concat())
    }

    pub(super) async fn fetch(&self, git: Git, remote: &Remote, limit: u64) -> Result<()> {
        let before = self.size();
        let is_too_large = || self.size().saturating_sub(before) > limit;
        let too_large = || Failure::too_large(&format!("a fetch from {}", remote.url), limit);
        let watch = async {
            while !is_too_large() {
                tokio::time::sleep(SIZE_CHECK_PAUSE).await;
            }
        };
        let fetched = tokio::select! {
            fetched = self.call(git, remote) => fetched,
            () = watch => Err(too_large()),
        };
        match fetched {
            // What has come whole must not pass for fetched at the next try.
            Ok(_) if is_too_large() => {
                fs_err::remove_file(self.path().join("HEAD")).map_err(Failure::storage)?;
                Err(too_large())
            }
            Ok(_) => Ok(()),
            Err(failure) => {
                self.remove_leftovers();
                Err(failure)
            }
        }
    }

    /// Removes the unfinished packs and the locks of a Git that was killed.
    fn remove_leftovers(&self) {
        for file in WalkDir::new(self.path()).into_iter().flatten() {
            let name = file.file_name().to_string_lossy();
            if name.starts_with("tmp_") || name.ends_with(".lock") {
                let _ = fs_err::remove_file(file.path());
            }
        }
    }

    async fn call(&self, mut git: Git, remote: &Remote) -> Result<Vec<u8>> {
        // A redirect would take the credential along.
        git.set("http.followRedirects", "false");
        // This also ends a fetch that stalls after its server was killed.
        git.set("http.lowSpeedLimit", "1");
        git.set("http.lowSpeedTime", "120");
        let credential = remote.authorization.as_ref().map(|header| header.expose());
        if let Some(header) = credential {
            let key = format!("http.{}.extraHeader", remote.server);
            git.set(&key, &format!("Authorization: {header}"));
        }
        if self.network.has_own_roots() {
            git.command.env("GIT_SSL_CAINFO", self.path().join(CA_FILE));
        }
        let proxies = self.network.proxy_variables();
        git.command.envs(proxies.map(|(name, value)| (name.to_lowercase(), value)));

        let mut output = git.finish(self.limits.git_fetch_timeout).await?;
        if output.code == Some(0) {
            return Ok(output.stdout);
        }
        // Git prints what the server says, which may quote the request.
        if let Some(secret) = credential.and_then(|header| header.split(' ').next_back()) {
            output.stderr = output.stderr.replace(secret, "***");
        }
        let reason = if output.stderr.contains("terminal prompts disabled") {
            "the server wants another credential; give the connection a token that may read it"
                .into()
        } else {
            output.reason()
        };
        Err(unavailable(format!("cannot fetch from {}: {reason}", remote.url)))
    }
}
