//! Decides which of the files that a plan wrote outside the configuration, such as an archive in
//! `TMPDIR`, are carried to the apply.

use std::collections::BTreeMap;
use std::fs::ReadDir;
use std::path::{Path, PathBuf};

use super::credential_search::{CredentialSearch, is_login_store};
use crate::logs::Log;
use crate::runner::workdir::files::{open_directory, open_regular};
use crate::runner::workdir::{CONFIG, DATA_DIR, ENGINE_ENTRIES, HOME, PRIVATE_TMPS, TMP, Workdir};
use crate::tree;

/// The directories that are carried, relative to the work directory.
pub const TREES: [&str; 4] = [HOME, TMP, PRIVATE_TMPS[0].0, PRIVATE_TMPS[1].0];

const MAX_BYTES: u64 = 1 << 30;
const MAX_ENTRIES: u64 = 100_000;
const MAX_DEPTH: usize = 100;
const MAX_WARNINGS: usize = 10;

const HOLDS_CREDENTIALS: &str = "it holds credentials, and each job gets its own";
const UNREADABLE: &str = "it is unreadable, or more than 100 directories deep";
const TOO_LARGE: &str = "at most 1 GiB in 100,000 files is carried";

/// The paths that are not carried, relative to the work directory, each with the reason. They only
/// cause a warning, since most are caches that no apply needs.
#[derive(Default)]
pub struct LeftBehind(BTreeMap<PathBuf, &'static str>);

#[derive(Clone, Copy, Default)]
struct Size {
    bytes: u64,
    entries: u64,
}

impl LeftBehind {
    /// Examines the work directory `root`. No process may be writing to it.
    pub fn find(root: &Path, module_dir: &Path, credentials: &CredentialSearch) -> Self {
        let (mut left, mut size) = (Self::default(), Size::default());
        let data_dir = Path::new(CONFIG).join(module_dir).join(DATA_DIR);
        let is_the_engines = |path: &PathBuf| {
            ENGINE_ENTRIES.iter().chain(&["modules"]).any(|name| *path == data_dir.join(name))
        };
        for directory in TREES.map(PathBuf::from).into_iter().chain([data_dir.clone()]) {
            if open_directory(root, &directory).is_err() {
                continue;
            }
            for top in left.list(root, &directory).into_iter().filter(|top| !is_the_engines(top)) {
                match left.files_within_limits(root, &top, size) {
                    None => drop(left.0.insert(top, TOO_LARGE)),
                    Some((files, new_size)) => {
                        size = new_size;
                        files.into_iter().for_each(|file| left.search(root, file, credentials));
                    }
                }
            }
        }
        left
    }

    pub fn contains(&self, path: &Path) -> bool {
        self.0.contains_key(path)
    }

    pub fn report(&self, workdir: &Workdir, log: &Log) {
        for (path, why) in self.0.iter().take(MAX_WARNINGS) {
            let path = workdir.seen_text(path).replace(char::is_control, "?");
            log.line(&format!("warning: the apply will not find `{path}`: {why}"));
        }
        if self.0.len() > MAX_WARNINGS {
            log.line(&format!("warning: nor {} other files", self.0.len() - MAX_WARNINGS));
        }
    }

    /// The entries of `directory`, sorted so that the limits always cut off the same ones.
    fn list(&mut self, root: &Path, directory: &Path) -> Vec<PathBuf> {
        let Some(entries) = open_for_packing(root, directory) else {
            self.0.insert(directory.to_owned(), UNREADABLE);
            return Vec::new();
        };
        let mut paths: Vec<_> =
            entries.flatten().map(|entry| directory.join(entry.file_name())).collect();
        paths.sort();
        paths
    }

    /// The regular files at or beneath `top`, and `size` with them added. `None` past a limit.
    fn files_within_limits(
        &mut self,
        root: &Path,
        top: &Path,
        mut size: Size,
    ) -> Option<(Vec<PathBuf>, Size)> {
        let relative = |path: &Path| path.strip_prefix(root).unwrap_or(top).to_owned();
        let (mut entries, mut files) = (tree::walk(&root.join(top)), Vec::new());
        while let Some(entry) = entries.next() {
            size.entries += 1;
            match entry.and_then(|entry| Ok((relative(entry.path()), entry.metadata()?))) {
                Err(error) => {
                    self.0.insert(relative(error.path().unwrap_or(top)), UNREADABLE);
                }
                Ok((_, found)) if found.is_symlink() => {}
                Ok((path, found)) if is_login_store(&path) => {
                    self.0.insert(path, HOLDS_CREDENTIALS);
                    if found.is_dir() {
                        entries.skip_current_dir();
                    }
                }
                Ok((path, found)) if found.is_dir() && open_for_packing(root, &path).is_none() => {
                    self.0.insert(path, UNREADABLE);
                    entries.skip_current_dir();
                }
                Ok((path, found)) if found.is_file() => {
                    size.bytes = size.bytes.saturating_add(found.len());
                    files.push(path);
                }
                Ok(_) => {}
            }
            if size.bytes > MAX_BYTES || size.entries > MAX_ENTRIES {
                return None;
            }
        }
        Some((files, size))
    }

    fn search(&mut self, root: &Path, file: PathBuf, credentials: &CredentialSearch) {
        let why = match open_regular(root, &file).and_then(|f| credentials.finds_any_in(f)) {
            Ok(false) => return,
            Ok(true) => HOLDS_CREDENTIALS,
            Err(_) => UNREADABLE,
        };
        self.0.insert(file, why);
    }
}

/// `None` if the directory is too deep, or if packing could not read it.
fn open_for_packing(root: &Path, directory: &Path) -> Option<ReadDir> {
    // Opening `directory/.` takes the right to enter the directory, which packing needs too.
    let entries = root.join(directory).join(".").read_dir().ok();
    entries.filter(|_| directory.iter().count() <= MAX_DEPTH)
}
