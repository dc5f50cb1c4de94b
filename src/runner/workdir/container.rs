//! The temporary directories of a container that exists for this one job. A run without namespaces
//! may use them as it would private ones.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::layout::{PRIVATE_TMPS, SHARED_MEMORY};
use super::mounts::is_same_mount;
use super::scratch::Scratch;
use crate::sandbox::{Layers, User};

pub struct ContainerTmps {
    user: User,
    pub directories: Vec<&'static Path>,
}

impl ContainerTmps {
    /// `None` unless the agent is the container's first process, and the run has a user of its own.
    /// The agent keeps files in these directories too, which only their owner and modes protect.
    pub fn find(layers: Layers) -> Option<Self> {
        let user =
            layers.user.filter(|_| !layers.namespaces && rustix::process::getpid().is_init())?;
        let is_unshared = |path: &&Path| {
            let is_empty = path.read_dir().is_ok_and(|mut entries| entries.next().is_none());
            path.metadata().is_ok_and(|found| found.uid() == 0 && found.mode() & libc::S_ISVTX != 0)
                && (is_empty || is_same_mount(path, Path::new("/")))
        };
        let candidates = PRIVATE_TMPS.map(|(_, path)| path).into_iter().chain([SHARED_MEMORY]);
        Some(Self { user, directories: candidates.map(Path::new).filter(is_unshared).collect() })
    }

    /// Each directory whose files travel in the snapshot, and its name in the work directory.
    pub fn carried(&self) -> impl Iterator<Item = (&'static Path, &'static str)> {
        let all = PRIVATE_TMPS.into_iter().map(|(name, path)| (Path::new(path), name));
        all.filter(|(path, _)| self.directories.contains(path))
    }

    /// Moves the run's files into the work directory `root`. Returns those that it could not move.
    pub fn move_into(&self, root: &Path) -> Vec<PathBuf> {
        self.carried().flat_map(|(path, name)| self.move_entries(path, &root.join(name))).collect()
    }

    /// The reverse of [`Self::move_into`].
    pub fn move_out_of(&self, root: &Path) -> Vec<PathBuf> {
        self.carried().flat_map(|(path, name)| self.move_entries(&root.join(name), path)).collect()
    }

    fn move_entries(&self, from: &Path, to: &Path) -> Vec<PathBuf> {
        let is_the_runs = |entry: &std::fs::DirEntry| {
            entry.metadata().is_ok_and(|found| found.uid() == self.user.uid)
                && !entry.file_name().to_str().is_some_and(Scratch::is_name)
        };
        let stays = |entry: &std::fs::DirEntry| {
            let target = to.join(entry.file_name());
            target.symlink_metadata().is_ok() || std::fs::rename(entry.path(), target).is_err()
        };
        let entries: Vec<_> = from.read_dir().into_iter().flatten().flatten().collect();
        entries.into_iter().filter(is_the_runs).filter(stays).map(|entry| entry.path()).collect()
    }
}
