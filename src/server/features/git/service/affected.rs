//! Which workspaces a change affects.

use std::collections::BTreeSet;
use std::ops::Bound;

use globset::GlobSet;
use sha2::{Digest, Sha256};

use super::mirror::Tree;
use crate::hcl::uses::local_dependencies;
use crate::server::model::Workspace;

/// The part of a repository that matters to one workspace.
pub struct Inputs {
    /// Files, and directories with all that is beneath them.
    paths: BTreeSet<String>,
    triggers: GlobSet,
}

impl Inputs {
    pub fn of(workspace: &Workspace, tree: &Tree) -> Self {
        let settings = &workspace.settings;
        match settings.git.triggers().ok().filter(|_| settings.triggers.file_triggers_enabled) {
            Some(triggers) => Self {
                paths: local_dependencies(tree, &settings.execution.working_directory),
                triggers,
            },
            None => Self { paths: [String::new()].into(), triggers: GlobSet::empty() },
        }
    }

    pub fn has_any(&self, changed: &BTreeSet<String>) -> bool {
        let is_changed = |path: &String| {
            changed.range(beneath(path)).next().is_some()
                || with_ancestors(path).any(|path| changed.contains(path))
        };
        self.paths.iter().any(is_changed)
            || (!self.triggers.is_empty()
                && changed.iter().any(|path| self.triggers.is_match(path)))
    }

    /// A hash that two trees share if they are the same to the workspace.
    pub fn digest(&self, tree: &Tree) -> String {
        let mut hash = Sha256::new();
        let own = self.paths.iter().flat_map(|path| {
            let above = with_ancestors(path).filter_map(|path| tree.files.get_key_value(path));
            tree.files.range(beneath(path)).chain(above)
        });
        let all = tree.files.iter().take_while(|_| !self.triggers.is_empty());
        for (path, (kind, id)) in own.chain(all.filter(|(path, _)| self.triggers.is_match(path))) {
            hash.update(format!("{kind:?} {id} {path}\0"));
        }
        hex::encode(hash.finalize())
    }
}

/// The range of the paths that are beneath a directory. In their order, `0` follows `/`.
fn beneath(directory: &str) -> (Bound<String>, Bound<String>) {
    if directory.is_empty() {
        return (Bound::Unbounded, Bound::Unbounded);
    }
    (Bound::Included(format!("{directory}/")), Bound::Excluded(format!("{directory}0")))
}

/// A path's ancestors count, since Git names only a submodule and not what has changed in it.
fn with_ancestors(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(end, _)| &path[..end]).chain([path])
}
