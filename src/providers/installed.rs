//! Where `init` put a provider. Run code may have had a hand in that, so a link is followed only
//! into the configuration or an operator's mirror.

use std::path::{Path, PathBuf};

use super::module::Module;

/// A directory, as the agent sees it and as the run does.
pub(crate) struct Directory {
    pub real: PathBuf,
    pub seen: PathBuf,
}

pub enum Installed {
    /// The engine linked what the cache offered.
    Offered,
    /// The engine unpacked an archive into this directory.
    Unpacked(PathBuf),
    /// The engine linked a provider that was unpacked already.
    Linked(Directory),
}

/// The directories that an installed provider may be a link into.
pub struct Origins<'a> {
    pub offer: &'a Directory,
    pub upload: &'a Directory,
    pub operator_mirrors: &'a [PathBuf],
}

impl Installed {
    pub fn at(place: &Path, module: &Module, origins: &Origins<'_>) -> Option<Self> {
        if !module.has_plain_way_to(place) {
            return None;
        }
        let Some(seen) = module.linked(place) else {
            return module.unpacked(place).map(Self::Unpacked);
        };
        if origins.offer.locate(&seen).is_some() {
            return Some(Self::Offered);
        }
        let real = match origins.upload.locate(&seen) {
            Some(path) => module.within_upload(&path)?,
            None => seen.canonicalize().ok().filter(|real| {
                seen.is_absolute() && origins.operator_mirrors.iter().any(|it| real.starts_with(it))
            })?,
        };
        Some(Self::Linked(Directory { real, seen }))
    }
}

impl Directory {
    /// Where the agent finds what the run sees at `path`, if that is in this directory.
    fn locate(&self, path: &Path) -> Option<PathBuf> {
        // Without namespaces, the engine may have resolved a link on the way to the directory.
        let resolved = || path.strip_prefix(self.real.canonicalize().ok()?).ok();
        Some(self.real.join(path.strip_prefix(&self.seen).ok().or_else(resolved)?))
    }
}
