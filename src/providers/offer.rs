//! The cache's providers as one run sees them. A run must end the same with or without them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::installation::{Installation, Method};
use super::lock_file::{LockFile, Locked};
use super::module::{BUNDLED_MIRROR, Module};
use super::package::{self, Files, Package, place_of};
use crate::cache::{Bucket, Cache, Entry, key_for, platform};
use crate::problem::{Explain, Problem, Result};

/// Each entry on offer takes a file descriptor.
const MAX_UNLOCKED_OFFERS: usize = 200;

/// Holds its entries in the cache, so it has to live until the job's last engine has exited.
pub struct Offer {
    cache: Cache,
    module: Module,
    source: String,
    cli_config: String,
    bundled: BTreeSet<String>,
    /// The lock file as `init` will find it, or `None` if nothing may be learnt from that `init`.
    lock_before: Option<LockFile>,
    /// By their place in the mirror.
    held: BTreeMap<PathBuf, (Package, Entry)>,
}

impl Offer {
    /// Fills the empty `mirror_dir` with links to what the module's lock file allows.
    pub fn prepare(
        cache: &Cache,
        installation: &Installation,
        upload_root: &Path,
        module_dir: &Path,
        mirror_dir: &Path,
        mirror_dir_as_run_sees_it: &Path,
        upgrade: bool,
    ) -> Result<Self> {
        let module = Module::open(upload_root, module_dir).ok_or_else(|| {
            Problem::new("the working directory is not inside the configuration")
                .hint("correct the workspace's working directory")
        })?;
        let mut offer = Self {
            cache: cache.clone(),
            source: key_for(&installation.render()),
            cli_config: String::new(),
            bundled: module.bundled_providers(),
            lock_before: None,
            held: BTreeMap::new(),
            module,
        };
        let mut settled = BTreeSet::new();
        if let Some(lock) = offer.module.lock_file() {
            offer.choose(&lock, upgrade);
            settled = offer.settle(&lock).explain("cannot update the run's lock file")?;
            offer.lock_before = offer.module.has_plain_data_dir().then_some(lock);
        }
        for (place, (_, entry)) in &offer.held {
            link(mirror_dir, place, &entry.content()).explain("cannot offer cached providers")?;
        }
        if upgrade {
            settled.clear();
        }
        offer.cli_config =
            offer.methods(installation, mirror_dir_as_run_sees_it, &settled).render();
        Ok(offer)
    }

    /// The `provider_installation` block, for an engine that starts in the module's directory.
    pub fn cli_config(&self) -> String {
        self.cli_config.clone()
    }

    fn choose(&mut self, lock: &LockFile, upgrade: bool) {
        let (mut unlocked, mut ambiguous) = (0, Vec::new());
        for key in self.cache.keys(Bucket::Providers) {
            let Some(package) = Package::cached_as(&self.cache, &key) else { continue };
            let locked = lock.providers.get(&package.address);
            let same_version = locked.filter(|locked| locked.version == package.version);
            let hashes = same_version.map(|locked| &locked.hashes).filter(|set| !set.is_empty());
            let could_be_used = match same_version {
                Some(_) => true,
                None => (locked.is_none() || upgrade) && unlocked < MAX_UNLOCKED_OFFERS,
            };
            if !could_be_used
                || (&package.source, &package.platform) != (&self.source, &platform())
                || self.bundled.contains(&package.address)
            {
                continue;
            }
            let Some(entry) = self.cache.hold(Bucket::Providers, &key) else { continue };
            if hashes
                .is_none_or(|set| set.contains(&package.h1) || package::is_accepted(&entry, set))
            {
                unlocked += usize::from(same_version.is_none());
                let place = place_of(&package.address, &package.version);
                ambiguous.extend(self.held.insert(place.clone(), (package, entry)).map(|_| place));
            }
        }
        // A version that was published twice: only its source knows which build is current.
        self.held.retain(|place, _| !ambiguous.contains(place));
    }

    /// Returns the locked providers that are on offer. The engine checks an unpacked provider by
    /// `h1:` alone, so that is added where a download would have added it.
    fn settle(&self, lock: &LockFile) -> std::io::Result<BTreeSet<String>> {
        let (mut settled, mut added) = (BTreeSet::new(), BTreeMap::new());
        for (address, Locked { version, hashes, .. }) in &lock.providers {
            if let Some((package, entry)) = self.held.get(&place_of(address, version)) {
                entry.mark_used();
                settled.insert(address.clone());
                if !hashes.is_empty() && !hashes.contains(&package.h1) {
                    added.insert(address.clone(), package.h1.clone());
                }
            }
        }
        if !added.is_empty() {
            self.module.write_lock_file(&lock.with_hashes(&added))?;
        }
        Ok(settled)
    }

    /// The engine asks every method that matches for its versions, so those that need not be asked
    /// exclude the provider.
    fn methods(
        &self,
        operator: &Installation,
        mirror: &Path,
        settled: &BTreeSet<String>,
    ) -> Installation {
        let cached = self.held.values().map(|(package, _)| package.address.clone()).collect();
        let mut methods = Vec::new();
        for (dir, addresses) in [(Path::new(BUNDLED_MIRROR), &self.bundled), (mirror, &cached)] {
            if !addresses.is_empty() {
                let mut method = Method::mirror(dir);
                method.add_to("include", addresses);
                methods.push(method);
            }
        }
        for mut method in operator.methods.iter().cloned() {
            method.add_to("exclude", &(settled | &self.bundled));
            methods.push(method);
        }
        Installation { methods }
    }

    /// Caches what `init` downloaded, and lets go of the entries that it did not use.
    ///
    /// Only for an `init` that succeeded, with the operator's environment, from an empty
    /// `.terraform/providers`, and before any run code has started.
    pub fn keep_downloads(&mut self) -> Result<()> {
        let Some(after) = self.module.lock_file() else { return Ok(()) };
        self.held.retain(|_, (package, _)| {
            after.providers.get(&package.address).is_some_and(|l| l.version == package.version)
        });
        self.held.values().for_each(|(_, entry)| entry.mark_used());
        let mut outcome = Ok(());
        if let Some(before) = self.lock_before.take().filter(|_| self.module.has_plain_data_dir()) {
            for (address, locked) in &after.providers {
                let kept = self.keep(address, locked, before.providers.get(address));
                outcome = outcome.and(kept.explain(format_args!("cannot cache {address}")));
            }
        }
        self.cache.trim();
        outcome
    }

    fn keep(&self, address: &str, after: &Locked, before: Option<&Locked>) -> Result<()> {
        let unpacked = self.module.unpacked(&place_of(address, &after.version));
        let Some(dir) = unpacked.filter(|_| !self.bundled.contains(address)) else { return Ok(()) };
        let files = Files::below(&dir)?;
        let package = Package {
            source: self.source.clone(),
            address: address.to_owned(),
            version: after.version.clone(),
            platform: platform(),
            h1: files.h1()?,
        };
        if !after.hashes.contains(&package.h1) {
            return Err(Problem::new("its files do not match the lock file"));
        }
        let entry = package.store(&self.cache, &files)?;
        entry.mark_used();
        match before.filter(|before| before.version == after.version && !before.hashes.is_empty()) {
            // The engine needed no zip hash, so those that came with the upload are unproven.
            Some(before) if before.hashes.contains(&package.h1) => Ok(()),
            Some(before) => package::record_accepted(&entry, &before.zip_hashes()),
            None => package::record_accepted(&entry, &after.zip_hashes()),
        }
    }
}

fn link(mirror: &Path, place: &Path, target: &Path) -> std::io::Result<()> {
    let link = mirror.join(place);
    let parents: Vec<_> = link.ancestors().skip(1).take_while(|dir| !dir.exists()).collect();
    for dir in parents.into_iter().rev() {
        fs_err::create_dir(dir)?;
        fs_err::set_permissions(dir, Permissions::from_mode(0o755))?;
    }
    fs_err::os::unix::fs::symlink(target, link)
}
