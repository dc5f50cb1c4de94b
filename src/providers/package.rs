//! One build of one provider, as a cache entry.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

use super::mirror;
use crate::cache::{Bucket, Cache, Draft, Entry, identity_of, key_for, platform, sha256_of};
use crate::problem::{Problem, Result};

const ABOUT: &str = "about.json";
const IDENTITY: &str = "identity";
const ACCEPTED: &str = "accepted-";
const MAX_ACCEPTED_SETS: usize = 64;
const MAX_HASHES_IN_SET: usize = 256;
const MAX_FILES: usize = 10_000;
const MAX_BYTES: u64 = 4 << 30;

/// Describes the provider in a cache entry. The entry's key is the hash of all these fields.
#[derive(Serialize, Deserialize)]
pub struct Package {
    /// A hash of the operator's installation settings, since another mirror may have other bytes
    /// under the same name.
    pub source: String,
    pub address: String,
    pub version: String,
    pub platform: String,
    pub h1: String,
    /// Set for a provider that stays in the operator's unpacked mirror. Its entry then only records
    /// `h1`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mirrored_at: Option<PathBuf>,
}

/// Where a provider lies in an unpacked mirror, and in `.terraform/providers`.
pub fn place_of(address: &str, version: &str) -> PathBuf {
    [address, version, &platform()].iter().collect()
}

impl Package {
    pub fn cached_as(cache: &Cache, key: &str) -> Option<Self> {
        let about = std::fs::read(cache.dir_of(Bucket::Providers, key).join(ABOUT)).ok()?;
        serde_json::from_slice(&about).ok().filter(|package: &Self| package.key() == key)
    }

    pub fn key(&self) -> String {
        let Self { source, address, version, platform, h1, mirrored_at } = self;
        let place = mirrored_at.as_ref().map_or(String::new(), |dir| format!(" {}", dir.display()));
        key_for(&format!("{source} {address} {version} {platform} {h1}{place}"))
    }

    /// The provider's files, unless they have changed since they were hashed.
    pub fn files(&self, entry: &Entry) -> Option<Files> {
        let Some(dir) = &self.mirrored_at else { return Files::below(&entry.content()).ok() };
        let hashed = std::fs::read_to_string(entry.dir().join(IDENTITY)).ok()?;
        Files::below(dir).ok().filter(|files| files.identity == hashed)
    }

    /// Publishes `draft`, unless the cache has this entry already. The draft holds a copy of
    /// `files`, or nothing if they stay in a mirror.
    pub fn store(&self, cache: &Cache, draft: Draft, files: &Files) -> Result<Entry> {
        let entry = match cache.hold(Bucket::Providers, &self.key()) {
            Some(entry) => entry,
            None => {
                let noted = draft.write_note(ABOUT, &serde_json::to_vec(self)?);
                noted.map_err(|error| cache.unwritable(error))?;
                cache.commit(draft, Bucket::Providers, &self.key())?
            }
        };
        if self.mirrored_at.is_some() {
            let noted = entry.write_note(IDENTITY, files.identity.as_bytes());
            noted.map_err(|error| cache.unwritable(error))?;
        }
        Ok(entry)
    }
}

/// Records that the engine accepted the entry's zip against these hashes. Which of them matched is
/// unknown.
pub fn record_accepted(entry: &Entry, zip_hashes: &BTreeSet<String>) -> Result<()> {
    if (1..=MAX_HASHES_IN_SET).contains(&zip_hashes.len())
        && accepted_sets(entry).count() < MAX_ACCEPTED_SETS
    {
        let note = serde_json::to_string(zip_hashes)?;
        entry.write_note(&format!("{ACCEPTED}{}", key_for(&note)), note.as_bytes())?;
    }
    Ok(())
}

/// Whether a lock with these hashes is sure to hold the hash of the entry's zip.
pub fn is_accepted(entry: &Entry, hashes: &BTreeSet<String>) -> bool {
    accepted_sets(entry).any(|set| !set.is_empty() && set.is_subset(hashes))
}

fn accepted_sets(entry: &Entry) -> impl Iterator<Item = BTreeSet<String>> {
    mirror::children(entry.dir())
        .filter(|note| note.file_name().is_some_and(|n| n.to_string_lossy().starts_with(ACCEPTED)))
        .filter_map(|note| serde_json::from_slice(&std::fs::read(note).ok()?).ok())
}

/// The regular files of an unpacked provider.
pub struct Files {
    root: PathBuf,
    names: BTreeSet<String>,
    bytes: u64,
    /// A hash of the files' identities when they were listed, which shows any later change.
    identity: String,
}

/// The engines' `h1:` hash: that of what `sha256sum` would print for these names and digests.
pub fn h1_of<'a>(files: impl IntoIterator<Item = (&'a str, String)>) -> String {
    let mut listing = Sha256::new();
    files.into_iter().for_each(|(name, digest)| listing.update(format!("{digest}  {name}\n")));
    format!("h1:{}", STANDARD.encode(listing.finalize()))
}

impl Files {
    pub fn below(root: &Path) -> Result<Self> {
        let (mut identities, mut bytes) = (BTreeMap::new(), 0_u64);
        for (entry, count) in WalkDir::new(root).min_depth(1).into_iter().zip(1..) {
            let entry = entry?;
            let (name, found) = (entry.path().strip_prefix(root)?, entry.metadata()?);
            match name.to_str().filter(|name| found.is_file() && !name.contains('\n')) {
                Some(name) => drop(identities.insert(name.to_owned(), identity_of(&found))),
                None if found.is_dir() => {}
                None => return Err(Problem::new(format!("{name:?} is not a plain file"))),
            }
            bytes = bytes.saturating_add(found.len());
            if count > MAX_FILES || bytes > MAX_BYTES {
                return Err(Problem::new("it has more than 10,000 files or 4 GiB"));
            }
        }
        let identity = key_for(&serde_json::to_string(&identities)?);
        Ok(Self { root: root.to_owned(), names: identities.into_keys().collect(), bytes, identity })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(String::as_str)
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn h1(&self) -> Result<String> {
        let digests = self.names().map(|name| Ok((name, sha256_of(self.open(name)?)?)));
        Ok(h1_of(digests.collect::<Result<Vec<_>>>()?))
    }

    /// Copies the files into `draft` and returns their hash. The copy waits for the disk and the
    /// hash for the processor, so they run side by side.
    pub fn copy_and_hash(&self, cache: &Cache, draft: &Draft) -> Result<String> {
        cache.make_room(self.bytes);
        let (copied, h1) = std::thread::scope(|scope| {
            let hashing = scope.spawn(|| self.h1());
            (self.copy_to(&draft.content()), hashing.join())
        });
        copied.map_err(|error| cache.unwritable(error))?;
        if Self::below(&self.root)?.identity != self.identity {
            return Err(Problem::new("its files changed while they were copied"));
        }
        h1.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    fn open(&self, name: &str) -> std::io::Result<std::fs::File> {
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
        std::fs::File::options().read(true).custom_flags(flags).open(self.root.join(name))
    }

    fn copy_to(&self, dir: &Path) -> std::io::Result<()> {
        for name in &self.names {
            let (mut original, place) = (self.open(name)?, dir.join(name));
            fs_err::create_dir_all(place.parent().unwrap_or(dir))?;
            let mode = original.metadata()?.permissions().mode() & 0o100 | 0o600;
            let mut options = std::fs::File::options();
            let mut copy = options.write(true).create_new(true).mode(mode).open(place)?;
            std::io::copy(&mut original, &mut copy)?;
            copy.sync_all()?;
        }
        Ok(())
    }
}
