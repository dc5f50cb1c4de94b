//! Finds the files that applies have left in the rescue directory and in the spare ones.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::protocol::RunId;
use crate::runner::{Rescued, is_own_file, rescue_directories};

/// How many runs' files one pass looks at. Later passes take the others.
const MAX_RUNS: usize = 100;

/// The runs of which this user has files in `directories`, newest first, except `skipped`.
pub fn runs_with_files(directories: &[PathBuf], skipped: &HashSet<RunId>) -> Vec<RunId> {
    let mut newest = HashMap::new();
    let listings = directories.iter().filter_map(|directory| directory.read_dir().ok());
    for entry in listings.flatten().flatten() {
        let Some(run) = entry.file_name().to_str().and_then(run_of) else { continue };
        let Some(metadata) = entry.metadata().ok().filter(|it| is_own_file(&entry.path(), it))
        else {
            continue;
        };
        if !skipped.contains(&run) {
            let time = newest.entry(run).or_insert(i64::MIN);
            *time = metadata.mtime().max(*time);
        }
    }
    let mut runs = Vec::from_iter(newest);
    runs.sort_by_key(|(_, time)| Reverse(*time));
    runs.into_iter().map(|(run, _)| run).take(MAX_RUNS).collect()
}

/// Whether the run's journal is still on this node, which it is until all of it is delivered.
pub fn has_journal(rescue_dir: &Path, run: &RunId) -> bool {
    rescue_directories(rescue_dir).iter().any(|directory| {
        let path = Rescued::Journal.path(directory, run);
        path.symlink_metadata().is_ok_and(|it| is_own_file(&path, &it))
    })
}

/// The spare directories hold other programs' files, so only the form of the server's ids counts.
fn run_of(name: &str) -> Option<RunId> {
    let (stem, extension) = name.split_once('.')?;
    let kinds = [Rescued::State, Rescued::Journal, Rescued::Lock];
    let tail = stem.strip_prefix("run-")?;
    let is_id = tail.len() == 16 && tail.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let is_known = kinds.iter().any(|kind| kind.extension() == extension);
    (is_id && is_known).then(|| stem.parse().ok())?
}
