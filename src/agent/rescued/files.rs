//! Finds the files that applies have left in the rescue directory and in the spare ones.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use crate::protocol::RunId;

/// How many runs' files one pass looks at. Later passes take the others.
const MAX_RUNS: usize = 100;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    State,
    Journal,
    Lock,
}

impl Kind {
    fn extension(self) -> &'static str {
        match self {
            Self::State => "tfstate",
            Self::Journal => "journal",
            Self::Lock => "lock",
        }
    }

    pub fn path(self, directory: &Path, run: &RunId) -> PathBuf {
        directory.join(format!("{run}.{}", self.extension()))
    }
}

/// The runs of which this user has files in `directories`, newest first, except `skipped`.
pub fn runs_with_files(directories: &[PathBuf], skipped: &HashSet<RunId>) -> Vec<RunId> {
    let mut newest = HashMap::new();
    let listings = directories.iter().filter_map(|directory| directory.read_dir().ok());
    for entry in listings.flatten().flatten() {
        let Some(run) = entry.file_name().to_str().and_then(run_of) else { continue };
        let Some(metadata) = entry.metadata().ok().filter(is_own_file) else { continue };
        if !skipped.contains(&run) {
            let time = newest.entry(run).or_insert(i64::MIN);
            *time = metadata.mtime().max(*time);
        }
    }
    let mut runs = Vec::from_iter(newest);
    runs.sort_by_key(|(_, time)| Reverse(*time));
    runs.into_iter().map(|(run, _)| run).take(MAX_RUNS).collect()
}

/// The spare directories hold other programs' files, so only the form of the server's ids counts.
fn run_of(name: &str) -> Option<RunId> {
    let (stem, extension) = name.split_once('.')?;
    let kinds = [Kind::State, Kind::Journal, Kind::Lock];
    let tail = stem.strip_prefix("run-")?;
    let is_id = tail.len() == 16 && tail.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let is_known = kinds.iter().any(|kind| kind.extension() == extension);
    (is_id && is_known).then(|| stem.parse().ok())?
}

/// Anybody can put a file or a link into a spare directory.
fn is_own_file(metadata: &Metadata) -> bool {
    metadata.is_file()
        && metadata.nlink() <= 1
        && metadata.uid() == rustix::process::geteuid().as_raw()
}

/// Opens a regular file of this user's that has no other name. Any other is `PermissionDenied`.
pub fn open_own(path: &Path, flags: OFlags) -> io::Result<File> {
    let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let foreign = || io::Error::from(io::ErrorKind::PermissionDenied);
    let file = match rustix::fs::open(path, flags, Mode::RUSR | Mode::WUSR) {
        Err(Errno::LOOP | Errno::ISDIR | Errno::NXIO) => return Err(foreign()),
        opened => File::from(opened?),
    };
    if is_own_file(&file.metadata()?) { Ok(file) } else { Err(foreign()) }
}
