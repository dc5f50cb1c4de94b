//! Where entries live, how they get there, and when they go.
//!
//! Each directory in a bucket has a file in `locks/`. Users hold it shared; whoever removes the
//! directory holds it exclusively. Runs cannot open these files, so they cannot stall an agent.

use std::cmp::Reverse;
use std::fs::Permissions;
use std::io::{self, ErrorKind};
use std::ops::Deref;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::entry::{self, Entry};
use super::lock::Lock;
use crate::problem::{Explain, Problem, Result};

const LOCKS: &str = "locks-v1";

#[derive(Clone, Copy, PartialEq, strum::IntoStaticStr)]
pub(crate) enum Bucket {
    #[strum(serialize = "engines-v1")]
    Engines,
    #[strum(serialize = "providers-v1")]
    Providers,
    /// Entries that are being built or removed.
    #[strum(serialize = "staging-v1")]
    Staging,
}

impl Bucket {
    const PUBLISHED: [Self; 2] = [Self::Engines, Self::Providers];

    fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Debug)]
pub struct Cache {
    root: PathBuf,
    max_bytes: u64,
}

/// An entry under construction, which is removed unless it is committed.
pub(crate) struct Draft(Entry);

impl Deref for Draft {
    type Target = Entry;

    fn deref(&self) -> &Entry {
        &self.0
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        entry::remove(&self.0.dir);
    }
}

impl Cache {
    /// Creates nothing on disk, so that a run which needs no cache works without a writable one.
    pub fn open(dir: &Path, max_bytes: u64) -> Result<Self> {
        let dir = std::path::absolute(dir).explain("cannot find the cache directory")?;
        // Resolve links in the part that exists, since the sandbox mounts real paths.
        let real = dir.ancestors().find_map(|known| {
            let rest = dir.strip_prefix(known).ok()?.components();
            Some(known.canonicalize().ok()?.components().chain(rest).collect())
        });
        Ok(Self { root: real.unwrap_or(dir), max_bytes })
    }

    /// The directories that a run must be able to read and execute from.
    pub fn readable_paths(&self) -> Vec<PathBuf> {
        if let Err(error) = self.create() {
            tracing::debug!(%error, "the cache is not writable");
        }
        let buckets = Bucket::PUBLISHED.map(|bucket| self.root.join(bucket.name()));
        buckets.into_iter().filter(|dir| dir.is_dir()).collect()
    }

    fn create(&self) -> io::Result<()> {
        let [engines, providers] = Bucket::PUBLISHED.map(Bucket::name);
        create_dir(&self.root.join(LOCKS), 0o700)?;
        create_dir(&self.root.join(Bucket::Staging.name()), 0o700)?;
        create_dir(&self.root.join(engines), 0o755)?;
        create_dir(&self.root.join(providers), 0o755)
    }

    pub(crate) fn dir_of(&self, bucket: Bucket, key: &str) -> PathBuf {
        self.root.join(bucket.name()).join(key)
    }

    pub(super) fn versions_dir(&self) -> PathBuf {
        self.root.join("versions-v1")
    }

    fn lock_of(&self, bucket: Bucket, key: &str) -> PathBuf {
        self.root.join(LOCKS).join(format!("{}.{key}", bucket.name()))
    }

    /// A bucket's keys, the most recently used first.
    pub(crate) fn keys(&self, bucket: Bucket) -> Vec<String> {
        let mut keys = names_in(&self.root.join(bucket.name()));
        keys.sort_by_cached_key(|key| Reverse(self.last_use(bucket, key)));
        keys
    }

    fn last_use(&self, bucket: Bucket, key: &str) -> Option<SystemTime> {
        self.lock_of(bucket, key).metadata().and_then(|lock| lock.modified()).ok()
    }

    pub(crate) fn hold(&self, bucket: Bucket, key: &str) -> Option<Entry> {
        let dir = Some(self.dir_of(bucket, key)).filter(|dir| dir.exists())?;
        let lock = Lock::shared(&self.lock_of(bucket, key)).ok()?;
        entry::is_whole(&dir).then_some(Entry { dir, lock })
    }

    /// Waits until no other agent is fetching this entry.
    pub(super) fn turn_to_fetch(&self, bucket: Bucket, key: &str) -> Result<Lock> {
        let path = self.lock_of(bucket, &format!("{key}.fetch"));
        self.create().and_then(|()| Lock::exclusive(&path)).map_err(|error| self.unwritable(error))
    }

    pub(crate) fn draft(&self) -> Result<Draft> {
        let begin = || {
            self.create()?;
            self.sweep();
            let key = random_key();
            let lock = Lock::shared(&self.lock_of(Bucket::Staging, &key))?;
            let draft = Draft(Entry { dir: self.dir_of(Bucket::Staging, &key), lock });
            fs_err::create_dir_all(draft.content())?;
            io::Result::Ok(draft)
        };
        begin().map_err(|error| self.unwritable(error))
    }

    /// Publishes a draft. If another agent was quicker, its entry is the one returned.
    pub(crate) fn commit(&self, draft: Draft, bucket: Bucket, key: &str) -> Result<Entry> {
        let publish = || {
            draft.seal()?;
            let dir = self.dir_of(bucket, key);
            let lock = Lock::shared(&self.lock_of(bucket, key))?;
            let _one_at_a_time = Lock::exclusive(&self.lock_of(bucket, &format!("{key}.commit")))?;
            if !entry::is_whole(&dir) {
                self.discard(&dir);
                fs_err::rename(&draft.dir, &dir)?;
            }
            lock.touch();
            io::Result::Ok(Entry { dir, lock })
        };
        publish().map_err(|error| self.unwritable(error))
    }

    pub(crate) fn unwritable(&self, error: impl Into<Problem>) -> Problem {
        error
            .into()
            .within(format_args!("cannot write to the cache at `{}`", self.root.display()))
            .hint("free some space there, or set TFC_AGENT_CACHE_DIR to a writable directory")
    }

    /// Evicts the least recently used entries that nobody holds, until the cache fits its size.
    pub(crate) fn trim(&self) {
        self.shrink_to(self.max_bytes);
    }

    /// Evicts what nobody holds, if that can give the disk room for `bytes` more.
    pub(crate) fn make_room(&self, bytes: u64) {
        let Ok(disk) = rustix::fs::statvfs(&self.root) else { return };
        let missing = bytes.saturating_sub(disk.f_bavail.saturating_mul(disk.f_frsize));
        let held: u64 = self.entries().iter().map(|(_, _, size)| size).sum();
        if missing > 0 && disk.f_blocks > 0 && missing <= held {
            self.shrink_to(held - missing);
        }
    }

    /// Every entry with its size, the least recently used first.
    fn entries(&self) -> Vec<(Bucket, String, u64)> {
        let mut entries = Vec::new();
        for bucket in Bucket::PUBLISHED {
            for key in names_in(&self.root.join(bucket.name())) {
                let size = entry::size_of(&self.dir_of(bucket, &key));
                entries.push((bucket, key, size));
            }
        }
        entries.sort_by_cached_key(|(bucket, key, _)| self.last_use(*bucket, key));
        entries
    }

    fn shrink_to(&self, max_bytes: u64) {
        let entries = self.entries();
        let mut total: u64 = entries.iter().map(|(_, _, size)| size).sum();
        for (bucket, key, size) in entries {
            if total > max_bytes
                && let Some(lock) = Lock::if_free(&self.lock_of(bucket, &key))
            {
                self.discard(&self.dir_of(bucket, &key));
                lock.remove();
                total -= size;
            }
        }
    }

    /// Renames an entry aside before removing it, so that a crash leaves no partial entry.
    fn discard(&self, dir: &Path) {
        let aside = self.dir_of(Bucket::Staging, &random_key());
        // A full disk may refuse even a rename. The seal then shows up a partly removed entry.
        entry::remove(if std::fs::rename(dir, &aside).is_ok() { &aside } else { dir });
    }

    /// Removes the drafts of killed agents, and the lock files of entries that are gone.
    fn sweep(&self) {
        for key in names_in(&self.root.join(Bucket::Staging.name())) {
            if let Some(_abandoned) = Lock::if_free(&self.lock_of(Bucket::Staging, &key)) {
                entry::remove(&self.dir_of(Bucket::Staging, &key));
            }
        }
        for name in names_in(&self.root.join(LOCKS)) {
            if !self.root.join(name.replacen('.', "/", 1)).exists()
                && let Some(lock) = Lock::if_free(&self.root.join(LOCKS).join(name))
            {
                lock.remove();
            }
        }
    }
}

fn random_key() -> String {
    hex::encode(rand::random::<[u8; 12]>())
}

fn names_in(dir: &Path) -> Vec<String> {
    let entries = dir.read_dir().into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
}

/// Creates a directory and its parents with fixed modes, whatever the umask, since the engine may
/// run as another user.
pub(super) fn create_dir(dir: &Path, mode: u32) -> io::Result<()> {
    if let Some(parent) = dir.parent().filter(|parent| !parent.exists()) {
        create_dir(parent, 0o755)?;
    }
    match fs_err::create_dir(dir) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        Err(error) => Err(error),
        Ok(()) => fs_err::set_permissions(dir, Permissions::from_mode(mode)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(cache: &Cache, key: &str) -> Entry {
        let draft = cache.draft().unwrap();
        std::fs::write(draft.content().join("file"), [0; 100]).unwrap();
        cache.commit(draft, Bucket::Providers, key).unwrap()
    }

    #[test]
    fn evicts_the_least_recently_used_entry_that_nobody_holds() {
        let dir = tempfile::tempdir().unwrap();
        let cache = Cache::open(dir.path(), 300).unwrap();
        let _held = add(&cache, "a");
        ["b", "c", "d"].iter().for_each(|key| drop(add(&cache, key)));
        cache.hold(Bucket::Providers, "b").unwrap().mark_used();
        cache.trim();
        assert_eq!(cache.keys(Bucket::Providers), ["b", "d", "a"]);
    }

    #[test]
    fn a_damaged_entry_is_withheld_and_then_replaced() {
        let dir = tempfile::tempdir().unwrap();
        let cache = Cache::open(dir.path(), 300).unwrap();
        let file = add(&cache, "a").content().join("file");
        std::fs::remove_file(&file).unwrap();
        assert!(cache.hold(Bucket::Providers, "a").is_none());
        add(&cache, "a");
        assert!(cache.hold(Bucket::Providers, "a").is_some() && file.exists());
    }

    #[test]
    fn a_held_entry_stays_whole_while_others_add_and_evict_it() {
        let dir = tempfile::tempdir().unwrap();
        let cache = Cache::open(dir.path(), 0).unwrap();
        let churn = || {
            for key in ["a", "b"].repeat(10) {
                let entry = cache.hold(Bucket::Providers, key).unwrap_or_else(|| add(&cache, key));
                cache.trim();
                assert!(entry::is_whole(&entry.dir));
            }
        };
        std::thread::scope(|scope| (0..20).for_each(|_| drop(scope.spawn(churn))));
    }
}
