//! Gets the engine that a job asks for into the cache.

use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::{Client, StatusCode};
use semver::Version;

use super::lock::Lock;
use super::signature::Keyring;
use super::store::Draft;
use super::{Bucket, Cache, Entry, download, index, key_for, platform, sha256_of};
use crate::net::CallError;
use crate::problem::{Explain, Problem, Result};
use crate::protocol::{EngineKind, EngineRequest, Secret};

const TERRAFORM_RELEASES: &str = "https://releases.hashicorp.com/terraform";
const TOFU_RELEASES: &str = "https://github.com/opentofu/opentofu/releases/download";
const TOFU_INDEX: &str = "https://get.opentofu.org/tofu/api.json";
const MAX_PROGRAM_BYTES: u64 = 2 << 30;

/// The file that names the release in an entry, whose key is only a hash.
const VERSION_NOTE: &str = "version";

/// After this long, an agent stops waiting for another's download and makes its own.
const MAX_WAIT_FOR_TURN: Duration = Duration::from_secs(180);

#[derive(Clone, Debug, Default)]
pub struct EngineSources {
    /// Stands in for `https://releases.hashicorp.com/terraform`.
    pub terraform_mirror: Option<String>,
    /// Stands in for `https://github.com/opentofu/opentofu/releases/download`.
    pub tofu_mirror: Option<String>,
    /// OpenPGP public keys that replace the built-in ones.
    pub signing_keys: Option<PathBuf>,
}

/// An engine that stays in the cache for as long as this value lives.
pub struct CachedEngine {
    program: PathBuf,
    _entry: Entry,
}

impl CachedEngine {
    pub fn program(&self) -> &Path {
        &self.program
    }
}

pub async fn fetch_engine(
    cache: &Cache,
    client: &Client,
    sources: &EngineSources,
    request: &EngineRequest,
) -> Result<CachedEngine> {
    let kind = request.kind.or(request.preferred).unwrap_or(EngineKind::Terraform);
    let wanted = Wanted::from(request, kind, sources)?;
    let entry = match cache.hold(Bucket::Engines, &wanted.key()) {
        Some(entry) => entry,
        None => (wanted.fetch_once(cache, client, sources).await)
            .explain(format_args!("cannot install {}", wanted.title()))?,
    };
    entry.mark_used();
    if let Wanted::Release(release) = &wanted
        && !entry.dir().join(VERSION_NOTE).exists()
        && let Err(error) = entry.write_note(VERSION_NOTE, release.version.to_string().as_bytes())
    {
        tracing::debug!(%error, "cannot note the cached engine's version");
    }
    cache.trim();
    let programs = [kind, EngineKind::Terraform, EngineKind::Tofu].map(EngineKind::program);
    let program = programs.map(|name| entry.content().join(name)).into_iter().find(|p| p.exists());
    let program = program.ok_or_else(|| Problem::new("the cached engine has vanished"))?;
    Ok(CachedEngine { program, _entry: entry })
}

/// The releases that [`fetch_engine`] would not have to download.
pub(crate) fn cached_releases(
    cache: &Cache,
    sources: &EngineSources,
    kind: EngineKind,
) -> Vec<Version> {
    let noted = |key: String| {
        let note = cache.dir_of(Bucket::Engines, &key).join(VERSION_NOTE);
        let version: Version = std::fs::read_to_string(note).ok()?.parse().ok()?;
        let release = Release { kind, version: version.clone(), site: sources.site(kind) };
        (Wanted::Release(release).key() == key).then_some(version)
    };
    cache.keys(Bucket::Engines).into_iter().filter_map(noted).collect()
}

/// The versions in the maker's release index. The index is not signed, but each release is verified
/// when it is fetched.
pub(crate) async fn published_releases(
    client: &Client,
    sources: &EngineSources,
    kind: EngineKind,
) -> Result<Vec<Version>> {
    let file = if kind == EngineKind::Tofu { "api.json" } else { "index.json" };
    let url = match (kind, &sources.tofu_mirror) {
        (EngineKind::Tofu, None) => TOFU_INDEX.to_owned(),
        _ => format!("{}/{file}", sources.site(kind)),
    };
    let listed = download::index(client, &url).await.map_err(|error| error.problem);
    listed
        .and_then(|listed| index::versions(kind, &listed))
        .explain(format_args!("cannot read {file}, the list of {kind}'s releases"))
        .hint(format!(
            "name an exact version; or set HTTPS_PROXY, or OUTRIDER_{}_MIRROR to a mirror that has that file",
            kind.program().to_uppercase()
        ))
}

impl EngineSources {
    fn site(&self, kind: EngineKind) -> String {
        let site = match kind {
            EngineKind::Terraform => self.terraform_mirror.as_deref().unwrap_or(TERRAFORM_RELEASES),
            EngineKind::Tofu => self.tofu_mirror.as_deref().unwrap_or(TOFU_RELEASES),
        };
        site.trim_end_matches('/').to_owned()
    }
}

enum Wanted<'a> {
    Zip { url: &'a Secret, checksum: String },
    Release(Release),
}

struct Release {
    kind: EngineKind,
    version: Version,
    site: String,
}

impl<'a> Wanted<'a> {
    fn from(request: &'a EngineRequest, kind: EngineKind, sources: &EngineSources) -> Result<Self> {
        if let Some(url) = &request.url {
            let checksum = request.checksum.as_deref().unwrap_or_default().trim().to_lowercase();
            if checksum.len() != 64 || hex::decode(&checksum).is_err() {
                return Err(Problem::new("the job names an engine's URL, but no valid checksum")
                    .hint("set terraform_checksum to the SHA-256 of the zip, as 64 hex digits"));
            }
            return Ok(Self::Zip { url, checksum });
        }
        let asked = request.version.as_deref().unwrap_or_default().trim();
        let version = asked.strip_prefix('v').unwrap_or(asked).parse().map_err(|_| {
            Problem::new(format!("{asked:?} is not an exact version of {kind}"))
                .hint("name one release, such as 1.11.4")
        })?;
        Ok(Self::Release(Release { kind, version, site: sources.site(kind) }))
    }

    /// The cache key. It leaves out the signing keys, so a verified engine stays cached when they
    /// change.
    fn key(&self) -> String {
        match self {
            Self::Zip { checksum, .. } => checksum.clone(),
            Self::Release(release) => key_for(&release.url_of(&release.zip_name())),
        }
    }

    fn title(&self) -> String {
        match self {
            Self::Zip { .. } => "the job's engine".to_owned(),
            Self::Release(release) => format!("{} {}", release.kind, release.version),
        }
    }

    async fn fetch_once(
        &self,
        cache: &Cache,
        client: &Client,
        sources: &EngineSources,
    ) -> Result<Entry> {
        let key = self.key();
        let _turn = wait_for_turn(cache, &key).await?;
        if let Some(entry) = cache.hold(Bucket::Engines, &key) {
            return Ok(entry);
        }
        let (url, checksum) = match self {
            Self::Zip { url, checksum } => (url.expose().to_owned(), checksum.clone()),
            Self::Release(release) => {
                (release.url_of(&release.zip_name()), release.checksum(client, sources).await?)
            }
        };
        let draft = cache.draft()?;
        let zip = draft.dir().join("download.zip");
        download::zip(cache, client, &url, &zip, &self.title()).await.map_err(|error| {
            if error.problem.message().starts_with("cannot write") {
                cache.unwritable(error)
            } else {
                self.unreachable(error)
            }
        })?;
        let cache = cache.clone();
        tokio::task::spawn_blocking(move || {
            extract(&cache, &zip, &checksum, &draft)?;
            cache.commit(draft, Bucket::Engines, &key)
        })
        .await?
    }

    fn unreachable(&self, error: CallError) -> Problem {
        match self {
            Self::Zip { .. } => error.problem.hint("check that the agent can reach terraform_url"),
            Self::Release(release) => release.unreachable(&release.zip_name(), error),
        }
    }
}

impl Release {
    fn file(&self, suffix: &str) -> String {
        format!("{}_{}_{suffix}", self.kind.program(), self.version)
    }

    fn zip_name(&self) -> String {
        self.file(&format!("{}.zip", platform()))
    }

    fn url_of(&self, file: &str) -> String {
        let prefix = if self.kind == EngineKind::Tofu { "v" } else { "" };
        format!("{}/{prefix}{}/{file}", self.site, self.version)
    }

    /// The zip's SHA-256, from a list that the maker has signed.
    async fn checksum(&self, client: &Client, sources: &EngineSources) -> Result<String> {
        let keyring = match &sources.signing_keys {
            Some(path) => Keyring::read(path)?,
            None => Keyring::built_in(self.kind),
        };
        let get = async |suffix: &str| {
            let file = self.file(suffix);
            let fetched = download::small_file(client, &self.url_of(&file)).await;
            fetched.map_err(|error| self.unreachable(&file, error))
        };
        let sums = get("SHA256SUMS").await?;
        let signature = match self.kind {
            EngineKind::Terraform => "SHA256SUMS.sig",
            EngineKind::Tofu => "SHA256SUMS.gpgsig",
        };
        keyring.verify(&sums, &get(signature).await?)?;
        let (name, sums) = (self.zip_name(), String::from_utf8_lossy(&sums));
        let mut listed = sums.lines().filter_map(|line| line.split_once(' '));
        match listed.find(|(_, file)| file.trim().trim_start_matches('*') == name) {
            Some((checksum, _)) => Ok(checksum.to_lowercase()),
            None => Err(Problem::new(format!("the release's checksums do not list {name}"))
                .hint("choose a version that was built for this platform")),
        }
    }

    fn unreachable(&self, file: &str, error: CallError) -> Problem {
        let mirror = format!("OUTRIDER_{}_MIRROR", self.kind.program().to_uppercase());
        let hint = match error.status {
            Some(StatusCode::NOT_FOUND) => {
                format!("check that this version exists, and that any {mirror} has all its files")
            }
            _ => format!("without a way to the release site, set HTTPS_PROXY or {mirror}"),
        };
        error.problem.within(format_args!("cannot download {file}")).hint(hint)
    }
}

async fn wait_for_turn(cache: &Cache, key: &str) -> Result<Option<Lock>> {
    let (cache, key) = (cache.clone(), key.to_owned());
    let (sender, turn) = tokio::sync::oneshot::channel();
    // Wait on a plain thread: a blocked task in the runtime's pool would keep a canceled agent from
    // exiting.
    std::thread::Builder::new()
        .spawn(move || drop(sender.send(cache.turn_to_fetch(Bucket::Engines, &key))))?;
    match tokio::time::timeout(MAX_WAIT_FOR_TURN, turn).await {
        Ok(turn) => turn?.map(Some),
        Err(_) => Ok(None),
    }
}

/// Takes only the engine out of the zip, so no name in it decides where anything is written.
fn extract(cache: &Cache, zip: &Path, checksum: &str, draft: &Draft) -> Result<()> {
    let actual = sha256_of(fs_err::File::open(zip)?)?;
    if actual != checksum {
        return Err(Problem::new(format!("the zip's SHA-256 is {actual}, not {checksum}"))
            .hint("the download is damaged or was replaced; check its source and any proxy"));
    }
    let not_a_release = "use a release zip, which has `terraform` or `tofu` at its top";
    let mut archive = zip::ZipArchive::new(fs_err::File::open(zip)?).hint(not_a_release)?;
    fs_err::remove_file(zip)?;
    let mut names = [EngineKind::Terraform, EngineKind::Tofu].map(EngineKind::program).to_vec();
    names.retain(|name| archive.index_for_name(name).is_some());
    if names.is_empty() {
        return Err(Problem::new("the zip holds no engine").hint(not_a_release));
    }
    for name in names {
        let program = archive.by_name(name).hint(not_a_release)?;
        let size = program.size();
        if size > MAX_PROGRAM_BYTES {
            return Err(Problem::new("the engine is larger than 2 GiB").hint(not_a_release));
        }
        let mut options = std::fs::File::options();
        options.write(true).create_new(true).mode(0o700);
        let copied = options.open(draft.content().join(name)).and_then(|file| {
            let mut file = std::io::BufWriter::with_capacity(256 << 10, file);
            std::io::copy(&mut program.take(size + 1), &mut file)?;
            std::io::Write::flush(&mut file)
        });
        copied.map_err(|error| match error.raw_os_error() {
            Some(_) => cache.unwritable(error),
            None => Problem::from(error).within("cannot unzip the engine").hint(not_a_release),
        })?;
    }
    Ok(())
}
