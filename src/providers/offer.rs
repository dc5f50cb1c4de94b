//! Offers the cached providers to one run, as a mirror. The run must end the same with or without
//! them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::cached_provider::{CachedProvider, link};
use super::installation::{Installation, Method};
use super::installed::{Directory, Installed, Origins};
use super::launcher::Launcher;
use super::lock_file::{LockFile, Locked};
use super::module::{BUNDLED_MIRROR, Module};
use super::package::{self, Files, Package, place_of};
use super::swap::swap;
use crate::cache::{Bucket, Cache, key_for, platform};
use crate::problem::{Explain, Problem, Result};

/// How many providers that the lock file does not pin are offered. Each takes a file descriptor.
const MAX_UNLOCKED_OFFERS: usize = 200;

/// A provider's address, its entry in the lock file, and the cached build for it.
type LockedOffer<'a> = (&'a str, &'a Locked, &'a CachedProvider);

/// What `init` may do to the lock file.
#[derive(Clone, Copy, PartialEq)]
pub enum Locking {
    Complete,
    Upgrade,
    ReadOnly,
}

/// The providers on offer to a run. They stay in the cache while this value lives, so keep it until
/// the job's last engine has exited.
pub struct Offer {
    cache: Cache,
    module: Module,
    source: String,
    installation: Installation,
    /// The operator's unpacked mirrors, and the cache's own.
    operator_mirrors: Vec<PathBuf>,
    mirror: Directory,
    locking: Locking,
    cli_config: String,
    bundled: BTreeSet<String>,
    /// The lock file as it was before `init`, or `None` if what that `init` fetches may not be
    /// cached.
    lock_before: Option<LockFile>,
    /// The offered providers, by their path in the mirror.
    on_offer: BTreeMap<PathBuf, CachedProvider>,
    /// The providers that this run's `init` fetched and that were then cached, by the same path.
    kept: BTreeMap<PathBuf, CachedProvider>,
    /// The launchers that the engine starts, by the provider's address.
    launched: BTreeMap<String, Launcher>,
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
        locking: Locking,
    ) -> Result<Self> {
        let module = Module::open(upload_root, module_dir).ok_or_else(|| {
            Problem::new("the working directory is not inside the configuration")
                .hint("correct the workspace's working directory")
        })?;
        let mut offer = Self {
            cache: cache.clone(),
            source: key_for(&installation.render()),
            operator_mirrors: installation.readable_paths(),
            installation: installation.clone(),
            mirror: Directory {
                real: mirror_dir.to_owned(),
                seen: mirror_dir_as_run_sees_it.to_owned(),
            },
            locking,
            cli_config: String::new(),
            bundled: module.bundled_providers(),
            lock_before: None,
            on_offer: BTreeMap::new(),
            kept: BTreeMap::new(),
            launched: BTreeMap::new(),
            module,
        };
        let mut settled = BTreeSet::new();
        if let Some(lock) = offer.module.lock_file() {
            offer.choose(&lock);
            settled = offer.settle(&lock).explain("cannot update the run's lock file")?;
            offer.lock_before = offer.module.has_plain_data_dir().then_some(lock);
        }
        for (place, provider) in &offer.on_offer {
            provider.put_in(mirror_dir, place).explain("cannot offer cached providers")?;
        }
        if locking == Locking::Upgrade {
            settled.clear();
        }
        offer.cli_config = offer.methods(installation, &settled).render();
        Ok(offer)
    }

    /// The `provider_installation` block, for an engine that starts in the module's directory.
    pub fn cli_config(&self) -> String {
        self.cli_config.clone()
    }

    /// Whether the engine is given a script in place of any large provider.
    pub fn has_launchers(&self) -> bool {
        !self.large_providers().is_empty()
    }

    /// The directories in which those scripts find their providers, as the run sees them.
    pub(crate) fn large_providers(&self) -> BTreeSet<PathBuf> {
        let offered = self.on_offer.values().filter_map(|provider| provider.launcher.as_ref());
        let large = offered.chain(self.launched.values()).filter(|it| it.is_for_large_provider);
        large.map(|launcher| launcher.provider_in(&self.mirror.seen)).collect()
    }

    /// Whether the engine starts the provider at `address` through a launcher. False until
    /// [`Self::launch_installed`] has run.
    pub(crate) fn is_launched(&self, address: &str) -> bool {
        self.launched.contains_key(address) && !self.installation.overrides(address)
    }

    /// Links the providers as `init` would, if every locked one is on offer. Returns false if
    /// `init` is needed.
    pub fn install_locked(&self) -> Result<bool> {
        let Some(lock) = &self.lock_before else { return Ok(false) };
        let places = lock.providers.iter().map(|(address, locked)| {
            let place = place_of(address, &locked.version);
            locked.hashes.contains(&self.on_offer.get(&place)?.package.h1).then_some(place)
        });
        let places: Option<Vec<_>> = places.collect();
        let Some(places) = places.filter(|places| !places.is_empty() && lock.is_understood) else {
            return Ok(false);
        };
        for place in places {
            link(&self.module.providers_dir().join(&place), &self.mirror.seen.join(&place))?;
        }
        Ok(true)
    }

    /// Gives a lock file that `init` wrote the hashes that the apply may need on another node.
    pub fn complete_lock_file(&self) -> Result<()> {
        let Some(lock) = self.module.lock_file() else { return Ok(()) };
        let launched = self.locked(&lock).filter(|(_, locked, provider)| {
            provider.launcher.as_ref().is_some_and(|launcher| locked.hashes.contains(&launcher.h1))
        });
        self.add_hashes(&lock, launched).explain("cannot update the run's lock file")
    }

    /// Gives a launcher to each installed provider that has none and can have one. Call it once the
    /// engine has accepted the providers, and before it has started any.
    pub(crate) fn launch_installed(&mut self, upload: &Directory) -> Result<()> {
        let Some(lock) = self.module.lock_file() else { return Ok(()) };
        let origins =
            Origins { offer: &self.mirror, upload, operator_mirrors: &self.operator_mirrors };
        for (address, locked) in &lock.providers {
            let launcher = self.launch(address, locked, &origins);
            let launcher =
                launcher.explain(format_args!("cannot install a launcher for {address}"))?;
            self.launched.extend(launcher.map(|launcher| (address.clone(), launcher)));
        }
        let missing = self.launched.iter().filter(|(address, launcher)| {
            let hashes = &lock.providers[*address].hashes;
            !hashes.is_empty() && !hashes.contains(&launcher.h1)
        });
        let added = Vec::from_iter(missing.map(|(address, it)| (address.as_str(), it.h1.as_str())));
        self.write_hashes(&lock, &added).explain("cannot update the run's lock file")
    }

    fn launch(
        &self,
        address: &str,
        locked: &Locked,
        origins: &Origins<'_>,
    ) -> Result<Option<Launcher>> {
        let place = place_of(address, &locked.version);
        let (dir, copy) = match Installed::at(&place, &self.module, origins) {
            None => return Ok(None),
            Some(Installed::Offered) => {
                return Ok(self.on_offer.get(&place).and_then(|offered| offered.launcher.clone()));
            }
            Some(Installed::Unpacked(dir)) => (dir, None),
            Some(Installed::Linked(dir)) => (dir.real, Some(dir.seen)),
        };
        let (launcher, copy) = match self.kept.get(&place) {
            Some(kept) => (kept.launcher.clone(), Some(kept.dir.clone())),
            None => (self.launcher_for_uncached(address, locked, &dir), copy),
        };
        let launcher = launcher.filter(|launcher| self.may_use(launcher, Some(&locked.hashes)));
        if let Some(launcher) = &launcher {
            let installed = self.module.providers_dir().join(place);
            swap(launcher, &installed, copy.as_deref(), &self.mirror)?;
        }
        Ok(launcher)
    }

    /// `None` if the lock file does not admit these very files. The engine then has the last word.
    fn launcher_for_uncached(
        &self,
        address: &str,
        locked: &Locked,
        dir: &Path,
    ) -> Option<Launcher> {
        let files = Files::below(dir).ok()?;
        let h1 = files.h1().ok().filter(|h1| locked.hashes.contains(h1))?;
        Launcher::of(address, &h1, &files, &self.mirror.seen)
    }

    /// An apply may not change the lock file, so it uses only the launchers that its plan had.
    fn may_use(&self, launcher: &Launcher, hashes: Option<&BTreeSet<String>>) -> bool {
        self.locking != Locking::ReadOnly || hashes.is_some_and(|set| set.contains(&launcher.h1))
    }

    fn choose(&mut self, lock: &LockFile) {
        let upgrade = self.locking == Locking::Upgrade;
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
            let Some(files) = package.files(&entry) else { continue };
            if hashes
                .is_none_or(|set| set.contains(&package.h1) || package::is_accepted(&entry, set))
            {
                unlocked += usize::from(same_version.is_none());
                let launcher =
                    Launcher::of(&package.address, &package.h1, &files, &self.mirror.seen)
                        .filter(|launcher| self.may_use(launcher, hashes));
                let place = place_of(&package.address, &package.version);
                let provider =
                    CachedProvider { package, entry, dir: files.root().to_owned(), launcher };
                ambiguous.extend(self.on_offer.insert(place.clone(), provider).map(|_| place));
            }
        }
        // Offer neither of two builds of one version: only its registry knows which is current.
        self.on_offer.retain(|place, _| !ambiguous.contains(place));
    }

    /// Adds the `h1:` hashes of the locked providers on offer to the lock file, as a download
    /// would, and returns their addresses. The engine checks an unpacked provider by `h1:` alone.
    fn settle(&self, lock: &LockFile) -> std::io::Result<BTreeSet<String>> {
        self.add_hashes(lock, self.locked(lock))?;
        self.locked(lock).for_each(|(_, _, provider)| provider.entry.mark_used());
        Ok(self.locked(lock).map(|(address, ..)| address.to_owned()).collect())
    }

    fn locked<'a>(&'a self, lock: &'a LockFile) -> impl Iterator<Item = LockedOffer<'a>> {
        lock.providers.iter().filter_map(|(address, locked)| {
            Some((
                address.as_str(),
                locked,
                self.on_offer.get(&place_of(address, &locked.version))?,
            ))
        })
    }

    fn add_hashes<'a>(
        &self,
        lock: &LockFile,
        providers: impl Iterator<Item = LockedOffer<'a>>,
    ) -> std::io::Result<()> {
        let mut added = Vec::new();
        for (address, locked, provider) in
            providers.filter(|(_, locked, _)| !locked.hashes.is_empty())
        {
            let missing = provider.hashes().filter(|hash| !locked.hashes.contains(*hash));
            added.extend(missing.map(|hash| (address, hash)));
        }
        self.write_hashes(lock, &added)
    }

    fn write_hashes(&self, lock: &LockFile, added: &[(&str, &str)]) -> std::io::Result<()> {
        if added.is_empty() {
            Ok(())
        } else {
            self.module.write_lock_file(&lock.with_hashes(added))
        }
    }

    /// The installation methods for the run. The engine asks every matching method for its
    /// versions, so the operator's methods exclude the providers that are `settled` or bundled.
    fn methods(&self, operator: &Installation, settled: &BTreeSet<String>) -> Installation {
        let cached =
            self.on_offer.values().map(|provider| provider.package.address.clone()).collect();
        let mut methods = Vec::new();
        for (dir, addresses) in
            [(Path::new(BUNDLED_MIRROR), &self.bundled), (&self.mirror.seen, &cached)]
        {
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
    /// Call it only after an `init` that succeeded, with the operator's environment, from an empty
    /// `.terraform/providers`, and before any run code has started.
    pub fn keep_downloads(&mut self) -> Result<()> {
        let Some(after) = self.module.lock_file() else { return Ok(()) };
        self.on_offer.retain(|_, CachedProvider { package, .. }| {
            after.providers.get(&package.address).is_some_and(|l| l.version == package.version)
        });
        self.on_offer.values().for_each(|provider| provider.entry.mark_used());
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

    fn keep(&mut self, address: &str, after: &Locked, before: Option<&Locked>) -> Result<()> {
        let place = place_of(address, &after.version);
        let mirrored_at = self.module.linked(&place).filter(|dir| {
            !self.on_offer.contains_key(&place)
                && self.operator_mirrors.iter().any(|mirror| dir.starts_with(mirror))
        });
        let files = match (&mirrored_at, self.module.unpacked(&place)) {
            _ if self.bundled.contains(address) => None,
            // A provider with links among its files is not cached. The engine hashes it each time.
            (Some(dir), _) => Files::below(dir).ok(),
            (None, unpacked) => unpacked.map(|dir| Files::below(&dir)).transpose()?,
        };
        let Some(files) = files else { return Ok(()) };
        let draft = self.cache.draft()?;
        let h1 = match mirrored_at {
            Some(_) => files.h1()?,
            None => files.copy_and_hash(&self.cache, &draft)?,
        };
        let package = Package {
            source: self.source.clone(),
            address: address.to_owned(),
            version: after.version.clone(),
            platform: platform(),
            h1,
            mirrored_at,
        };
        if !after.hashes.contains(&package.h1) {
            return Err(Problem::new("its files do not match the lock file"));
        }
        let entry = package.store(&self.cache, draft, &files)?;
        entry.mark_used();
        let recorded = match before
            .filter(|before| before.version == after.version && !before.hashes.is_empty())
        {
            _ if package.mirrored_at.is_some() => Ok(()),
            // The engine matched the `h1:` hash, so it never checked the uploaded zip hashes.
            Some(before) if before.hashes.contains(&package.h1) => Ok(()),
            Some(before) => package::record_accepted(&entry, &before.zip_hashes()),
            None => package::record_accepted(&entry, &after.zip_hashes()),
        };
        let launcher = Launcher::of(address, &package.h1, &files, &self.mirror.seen);
        let dir = package.mirrored_at.clone().unwrap_or_else(|| entry.content());
        self.kept.insert(place, CachedProvider { package, entry, dir, launcher });
        recorded
    }
}
