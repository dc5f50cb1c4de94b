//! Where the mirrors are kept, and for how long.

use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tempfile::TempDir;
use walkdir::WalkDir;

use super::objects::Scans;
use super::program::{Git, check_version};
use crate::net::Network;
use crate::server::base::{Context, Failure, GitLimits, RepositoryId, Result};

const UNUSED_FOR: Duration = Duration::from_secs(24 * 60 * 60);
/// Each fetch adds a pack. Past this many, the small ones are joined.
const MAX_PACKS: usize = 30;
pub(super) const CA_FILE: &str = "ca.pem";

pub struct Mirrors {
    limits: GitLimits,
    /// Those that are not in use, and since when.
    idle: Mutex<HashMap<RepositoryId, (Mirror, Instant)>>,
}

/// A bare repository in the server's scratch folder. Dropping it deletes it, so work that is cut
/// short leaves nothing behind.
pub struct Mirror {
    directory: TempDir,
    pub(super) network: Network,
    pub(super) limits: GitLimits,
    pub(super) scans: Scans,
}

impl Mirrors {
    pub fn new(limits: GitLimits) -> Self {
        Self { limits, idle: Mutex::default() }
    }

    /// Takes the repository's mirror, or makes an empty one.
    pub async fn take(&self, context: &Context, repository: &RepositoryId) -> Result<Mirror> {
        let kept = self.idle.lock().remove(repository);
        match kept {
            Some((mirror, _)) if mirror.path().join("HEAD").exists() => Ok(mirror),
            _ => Mirror::create(context, self.limits.clone()).await,
        }
    }

    /// Keeps the mirror for the next look, unless it has grown to twice the limit of a fetch.
    pub async fn put_back(&self, repository: RepositoryId, mirror: Mirror) {
        let packs = fs_err::read_dir(mirror.path().join("objects/pack")).into_iter().flatten();
        let packs = packs.flatten().filter(|it| it.path().extension() == Some("pack".as_ref()));
        let is_sound = packs.count() <= MAX_PACKS
            || mirror.git("repack", &["-d", "-n", "-q", "--geometric=2"]).run().await.is_ok();
        let is_kept = is_sound && mirror.size() <= 2 * mirror.limits.fetch_bytes();
        let mut kept = self.idle.lock();
        kept.retain(|_, (_, since)| since.elapsed() < UNUSED_FOR);
        kept.extend(is_kept.then(|| (repository, (mirror, Instant::now()))));
    }
}

impl Mirror {
    async fn create(context: &Context, limits: GitLimits) -> Result<Self> {
        fs_err::create_dir_all(&context.scratch).map_err(Failure::storage)?;
        let scratch = fs_err::canonicalize(&context.scratch).map_err(Failure::storage)?;
        let mirror = Self {
            directory: TempDir::with_prefix_in("git-", scratch).map_err(Failure::storage)?,
            network: context.settings.network.clone(),
            limits,
            scans: Scans::default(),
        };
        check_version(mirror.path()).await?;
        // Nothing is ever fetched into `refs/heads`, so HEAD leads to no `.gitattributes`.
        mirror.git("init", &["--bare", "--quiet"]).run().await?;
        if mirror.network.has_own_roots() {
            let roots = mirror.network.trusted_roots_as_pem();
            let roots = roots.map_err(|problem| Failure::invalid(problem.to_string()))?;
            fs_err::write(mirror.path().join(CA_FILE), String::from_iter(roots))
                .map_err(Failure::storage)?;
        }
        Ok(mirror)
    }

    pub(super) fn path(&self) -> &Path {
        self.directory.path()
    }

    pub(super) fn git(&self, verb: &'static str, arguments: &[&str]) -> Git {
        Git::new(self.path(), verb, arguments)
    }

    /// The bytes that the fetched objects take.
    pub(super) fn size(&self) -> u64 {
        let files = WalkDir::new(self.path().join("objects")).into_iter().flatten();
        files.filter_map(|file| file.metadata().ok()).map(|metadata| metadata.len()).sum()
    }
}
