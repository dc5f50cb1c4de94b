//! Gathers a commit's files with those of its submodules.
//!
//! Whoever can push chooses a submodule's URL. So the credential goes to the connection's own server
//! only, any other server needs HTTPS and a public address, and no URL can name a local file.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use url::Url;

use super::cache::Mirror;
use super::objects::{Entry, Kind, ObjectId, entries};
use super::program::{Git, LOCAL_TIMEOUT};
use crate::archive::Selection;
use crate::net::is_public;
use crate::server::base::{Failure, Result, shortened};
use crate::server::features::git_hosts::service::Remote;

/// This counts those at every depth, so it also ends a nesting that has no end.
const MAX_SUBMODULES: usize = 200;
const MAX_FILES: usize = 1_000_000;

pub struct Checkout {
    /// Files and links, by their paths from the outermost repository.
    pub files: Vec<Entry>,
    selection: Selection,
    has_submodules: bool,
}

impl Checkout {
    pub fn new(selection: Selection, has_submodules: bool) -> Self {
        Self { files: Vec::new(), selection, has_submodules }
    }

    /// Adds the entries of a commit of `remote`, and fetches its submodules into the mirror.
    pub async fn add(&mut self, mirror: &Mirror, remote: &Remote, all: Vec<Entry>) -> Result<()> {
        let (mut ahead, mut count) = (vec![(PathBuf::new(), remote.url.clone(), all)], 0);
        while let Some((directory, url, all)) = ahead.pop() {
            let declared = all.iter().find(|entry| entry.path == Path::new(".gitmodules"));
            let urls = match declared.filter(|_| self.has_submodules) {
                Some(file) => declared_urls(mirror, &file.id).await?,
                None => HashMap::new(),
            };
            for entry in all {
                let path = directory.join(&entry.path);
                if !self.selection.includes(&path) {
                    continue;
                } else if entry.kind != Kind::Submodule {
                    self.files.push(Entry { path, ..entry });
                } else if self.has_submodules {
                    count += 1;
                    if count > MAX_SUBMODULES || self.files.len() > MAX_FILES {
                        return Err(Failure::invalid(format!(
                            "the commit has more than {MAX_SUBMODULES} submodules or {MAX_FILES} \
                             files; list what the run does not need in .terraformignore"
                        )));
                    }
                    let fetched = async {
                        let written = urls
                            .get(&entry.path)
                            .ok_or_else(|| Failure::invalid("`.gitmodules` gives no URL for it"))?;
                        let source = source(written, &url, remote)?;
                        fetch(mirror, &source, &entry.id).await.map(|()| source.url)
                    };
                    // A run is refused, so that one bad submodule does not hold up the repository.
                    let url = fetched.await.map_err(|failure: Failure| {
                        Failure::invalid(format!("the submodule `{}`: {failure}", path.display()))
                    })?;
                    ahead.push((path, url, entries(mirror.path(), &entry.id).await?));
                }
            }
        }
        Ok(())
    }
}

/// The URL of each path in a `.gitmodules`. Its other settings are not used.
async fn declared_urls(mirror: &Mirror, file: &ObjectId) -> Result<HashMap<PathBuf, String>> {
    let git = mirror.git("config", &["--no-includes", "--null", "--list", "--blob", file.as_str()]);
    let output = git.finish(LOCAL_TIMEOUT).await?;
    if output.code != Some(0) {
        return Err(Failure::invalid(format!("cannot read `.gitmodules`: {}", output.reason())));
    }
    let listed = String::from_utf8_lossy(&output.stdout);
    let settings: HashMap<_, _> = listed.split('\0').filter_map(|it| it.split_once('\n')).collect();
    let declared = settings.iter().filter_map(|(key, path)| {
        let url = settings.get(format!("{}.url", key.strip_suffix(".path")?).as_str())?;
        Some((PathBuf::from(path), url.to_string()))
    });
    Ok(declared.collect())
}

/// Where to fetch a submodule that the repository at `parent` declares.
fn source(written: &str, parent: &Url, own: &Remote) -> Result<Remote> {
    let url = located(written, parent, &own.server).filter(|url| {
        let is_plain = url.query().is_none() && url.fragment().is_none();
        is_plain && url.password().is_none() && ["http", "https"].contains(&url.scheme())
    });
    let mut url = url.ok_or_else(|| {
        Failure::invalid(
            "its URL must be relative, or use HTTPS or SSH, and may have no password or query",
        )
    })?;
    let _ = url.set_username("");
    // A server may decode `%2F`, and so find a `..` that leads out of the connection's path.
    let is_own = url.origin() == own.server.origin()
        && url.path().starts_with(&format!("{}/", own.server.path().trim_end_matches('/')))
        && !url.path().to_ascii_lowercase().contains("%2f");
    if !is_own && url.scheme() != "https" {
        return Err(Failure::invalid(format!(
            "{} is on another server than the connection's, so it needs HTTPS",
            shortened(url.as_str())
        )));
    }
    let authorization = own.authorization.clone().filter(|_| is_own);
    Ok(Remote { server: if is_own { own.server.clone() } else { url.clone() }, url, authorization })
}

/// The web address for a URL as Git reads it. One for SSH is taken for that of the same host.
fn located(written: &str, parent: &Url, server: &Url) -> Option<Url> {
    let beneath = |url: &Url, path: &str| {
        Url::parse(&format!("{}/", url.as_str().trim_end_matches('/'))).ok()?.join(path).ok()
    };
    if written.starts_with("./") || written.starts_with("../") {
        return beneath(parent, written);
    }
    let url = match written.split_once(':') {
        Some((host, path)) if !path.starts_with([':']) && !path.starts_with("//") => {
            Url::parse(&format!("ssh://{host}/{path}")).ok().filter(|_| !host.contains('/'))?
        }
        _ => Url::parse(written).ok()?,
    };
    if url.scheme() != "ssh" {
        return Some(url);
    }
    let (host, path) = (url.host_str()?, format!("./{}", url.path().trim_start_matches('/')));
    if server.host_str().is_some_and(|own| own.eq_ignore_ascii_case(host)) {
        return beneath(server, &path);
    }
    beneath(&Url::parse(&format!("https://{host}")).ok()?, &path)
}

async fn fetch(mirror: &Mirror, source: &Remote, commit: &ObjectId) -> Result<()> {
    let mut failure = Failure::invalid(format!("{} does not have {commit}", source.url));
    // Not every server gives out a commit by its name.
    for name in [commit.as_str(), "refs/heads/*", "refs/tags/*"] {
        if mirror.has(commit).await? {
            return Ok(());
        }
        let mut git = mirror.fetching(source, name);
        if source.server == source.url {
            keep_to_public_address(&mut git, &source.url).await?;
        }
        match mirror.fetch(git, source, mirror.limits.fetch_bytes()).await {
            Err(past_limit) if past_limit.is_refusal() => return Err(past_limit),
            Err(other) if name != commit.as_str() => failure = other,
            _ => {}
        }
    }
    if mirror.has(commit).await? { Ok(()) } else { Err(failure) }
}

/// Gives Git the addresses that were checked, so that the name cannot resolve differently for it.
async fn keep_to_public_address(git: &mut Git, url: &Url) -> Result<()> {
    let (host, port) = (url.host_str().unwrap_or_default(), url.port().unwrap_or(443));
    let found = tokio::net::lookup_host(format!("{host}:{port}")).await;
    let found =
        found.map_err(|error| Failure::invalid(format!("cannot resolve {host}: {error}")))?;
    let addresses = Vec::from_iter(found.map(|address| address.ip()));
    if !addresses.iter().copied().all(is_public) {
        return Err(Failure::invalid(format!(
            "{host} is not the connection's server, and has a private address"
        )));
    }
    if url.domain().is_some() {
        let written = addresses
            .iter()
            .map(|ip| if ip.is_ipv6() { format!("[{ip}]") } else { ip.to_string() });
        git.set(
            "http.curloptResolve",
            &format!("{host}:{port}:{}", Vec::from_iter(written).join(",")),
        );
    }
    Ok(())
}
