//! The provider files in a run's root module. No run process is alive while they are read, but an
//! earlier one may have tampered with them.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::lock_file::LockFile;
use super::mirror;

/// Where a configuration carries providers of its own.
pub const BUNDLED_MIRROR: &str = "terraform.d/plugins";
const LOCK_FILE: &str = ".terraform.lock.hcl";
const MAX_LOCK_FILE_BYTES: u64 = 4 << 20;

pub struct Module {
    upload: PathBuf,
    dir: PathBuf,
}

impl Module {
    pub fn open(upload: &Path, dir: &Path) -> Option<Self> {
        let (upload, dir) = (upload.canonicalize().ok()?, dir.canonicalize().ok()?);
        dir.starts_with(&upload).then_some(Self { upload, dir })
    }

    /// The real path of `name`, which may be relative to the module, unless that leaves the upload.
    pub fn within_upload(&self, name: impl AsRef<Path>) -> Option<PathBuf> {
        self.dir.join(name).canonicalize().ok().filter(|real| real.starts_with(&self.upload))
    }

    /// The lock file: empty if there is none, and `None` if it cannot be understood.
    pub fn lock_file(&self) -> Option<LockFile> {
        if self.dir.join(LOCK_FILE).symlink_metadata().is_err() {
            return Some(LockFile::default());
        }
        let file = std::fs::File::open(self.within_upload(LOCK_FILE).filter(|f| f.is_file())?);
        let mut text = String::new();
        let length = file.ok()?.take(MAX_LOCK_FILE_BYTES).read_to_string(&mut text).ok()?;
        LockFile::parse(text).filter(|_| (length as u64) < MAX_LOCK_FILE_BYTES)
    }

    /// Replaces the file, as the engine does, so a link in its place is not followed.
    pub fn write_lock_file(&self, text: &str) -> std::io::Result<()> {
        let path = self.dir.join(LOCK_FILE);
        let old = path.metadata()?;
        let mut new = tempfile::NamedTempFile::new_in(&self.dir)?;
        new.write_all(text.as_bytes())?;
        new.as_file().set_permissions(old.permissions())?;
        if new.as_file().metadata()?.uid() != old.uid() {
            std::os::unix::fs::fchown(new.as_file(), Some(old.uid()), Some(old.gid()))?;
        }
        Ok(new.persist(path).map(drop)?)
    }

    pub fn bundled_providers(&self) -> BTreeSet<String> {
        self.within_upload(BUNDLED_MIRROR).map(|dir| mirror::addresses_in(&dir)).unwrap_or_default()
    }

    /// Whether only the engine's provider installer can write to `.terraform/providers`. A link
    /// could steer a module's download there, which would then pass for a provider.
    pub fn has_plain_data_dir(&self) -> bool {
        let data = self.dir.join(".terraform");
        let (top, modules) = (mirror::children(&data), mirror::children(&data.join("modules")));
        let is_odd = |path: PathBuf| path.is_symlink() || path.ends_with(".terraform/plugin_path");
        !data.is_symlink() && !top.chain(modules).any(is_odd)
    }

    pub fn providers_dir(&self) -> PathBuf {
        self.dir.join(".terraform/providers")
    }

    /// Whether no link leads to the directory that holds `place`.
    pub fn has_plain_way_to(&self, place: &Path) -> bool {
        let installed = self.providers_dir().join(place);
        installed.parent().is_some_and(|dir| dir.canonicalize().is_ok_and(|real| real == dir))
    }

    /// The directory into which the engine unpacked a provider.
    pub fn unpacked(&self, place: &Path) -> Option<PathBuf> {
        let dir = self.providers_dir().join(place);
        dir.canonicalize().ok().filter(|real| *real == dir && real.is_dir())
    }

    /// The target of the link that the engine makes for a provider from an unpacked mirror, such as
    /// the cache.
    pub fn linked(&self, place: &Path) -> Option<PathBuf> {
        self.providers_dir().join(place).read_link().ok()
    }
}
