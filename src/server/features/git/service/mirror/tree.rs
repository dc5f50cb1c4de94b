//! The files of a commit, and what each of its modules uses. A file is scanned once, however many
//! commits and workspaces have it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::cache::Mirror;
use super::objects::{Blobs, Kind, ObjectId, Scan, entries, read_blobs};
use crate::hcl::uses::{Files, Use, is_scanned, uses_in};
use crate::server::base::Result;

const MAX_SCANNED_BYTES: u64 = 16 << 20;
pub(super) const MAX_LINK_BYTES: u64 = 4096;
const MAX_KEPT_SCANS: usize = 100_000;

#[derive(Default)]
pub struct Tree {
    /// Each file's mode and content, by its path.
    pub files: BTreeMap<String, (Kind, ObjectId)>,
    scans: HashMap<String, Arc<Scan>>,
    /// The names in each directory that are in `scans`.
    names: HashMap<String, Vec<String>>,
}

impl Mirror {
    pub async fn tree(&mut self, id: &ObjectId) -> Result<Tree> {
        let (mut tree, mut wanted) = (Tree::default(), Vec::new());
        for entry in entries(self.path(), id).await? {
            let path = entry.path.to_string_lossy().into_owned();
            let (directory, name) = path.rsplit_once('/').unwrap_or(("", &path));
            if entry.kind == Kind::Link || (entry.kind != Kind::Submodule && is_scanned(name)) {
                let scanned_as = if entry.kind == Kind::Link { "" } else { name };
                wanted.push((path.clone(), (entry.id.clone(), scanned_as.to_owned())));
                tree.names.entry(directory.to_owned()).or_default().push(name.to_owned());
            }
            tree.files.insert(path, (entry.kind, entry.id));
        }
        if self.scans.len() > MAX_KEPT_SCANS {
            self.scans.clear();
        }
        let keys = wanted.iter().map(|(_, key)| key);
        let new = Vec::from_iter(keys.filter(|key| !self.scans.contains_key(key)).cloned());
        if !new.is_empty() {
            let ids = Vec::from_iter(new.iter().map(|(id, _)| id.clone()));
            let scan_all = move |blobs: &mut Blobs| -> Result<Vec<_>> {
                new.into_iter().map(|key| scan(blobs, &key.1).map(|it| (key, it.into()))).collect()
            };
            let scanned = read_blobs(self.path(), &ids, scan_all).await?;
            self.scans.extend(scanned);
        }
        let known = |(path, key)| Some((path, self.scans.get(&key)?.clone()));
        tree.scans = wanted.into_iter().filter_map(known).collect();
        Ok(tree)
    }
}

fn scan(blobs: &mut Blobs, name: &str) -> Result<Scan> {
    if name.is_empty() {
        return Ok(Scan::Link(blobs.next_text(MAX_LINK_BYTES)?.unwrap_or_default()));
    }
    let text = blobs.next_text(MAX_SCANNED_BYTES)?;
    Ok(Scan::Uses(text.map_or(vec![Use::Anything], |text| uses_in(name, &text))))
}

impl Files for Tree {
    fn names_in(&self, directory: &str) -> Vec<&str> {
        self.names.get(directory).into_iter().flatten().map(String::as_str).collect()
    }

    fn uses_of(&self, path: &str) -> &[Use] {
        match self.scans.get(path).map(Arc::as_ref) {
            Some(Scan::Uses(uses)) => uses,
            _ => &[],
        }
    }

    fn link(&self, path: &str) -> Option<&str> {
        match self.scans.get(path)?.as_ref() {
            Scan::Link(target) => Some(target),
            Scan::Uses(_) => None,
        }
    }
}
