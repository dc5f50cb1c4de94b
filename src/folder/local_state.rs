//! Where the local backend keeps a workspace's state.

use std::path::{Path, PathBuf};

use super::data_dir::backend_on_record;
use super::{Backend, DEFAULT_WORKSPACE, Module};
use crate::problem::{Problem, Result};

pub const STATE_FILE: &str = "terraform.tfstate";
const WORKSPACE_DIR: &str = "terraform.tfstate.d";

pub fn has_content(file: &Path) -> bool {
    file.metadata().is_ok_and(|found| found.len() > 0)
}

impl Module {
    pub fn keeps_local_state(&self) -> bool {
        self.backend.as_ref().is_none_or(|backend| backend.kind == "local")
    }

    /// The workspace's local state file. With another backend, `init` would offer to migrate this
    /// file.
    pub fn state_file(&self, workspace: &str) -> Result<PathBuf> {
        self.state_file_under(self.backend.as_ref(), workspace)
    }

    fn state_file_under(&self, backend: Option<&Backend>, workspace: &str) -> Result<PathBuf> {
        let local = backend.filter(|backend| backend.kind == "local");
        let setting = |name| local.map_or(Ok(None), |backend| backend.setting(name));
        if workspace == DEFAULT_WORKSPACE {
            return Ok(self.directory.join(setting("path")?.unwrap_or(STATE_FILE)));
        }
        let workspaces = setting("workspace_dir")?.unwrap_or(WORKSPACE_DIR);
        Ok(self.directory.join(workspaces).join(workspace).join(STATE_FILE))
    }

    /// Fails, as the engine does, if the backend has changed and `init` has not yet migrated the
    /// state.
    pub fn check_state_has_moved(&self, workspace: &str) -> Result<()> {
        let recorded = backend_on_record(&self.directory);
        if let Some(other) = recorded.as_ref().filter(|backend| backend.kind != "local") {
            return Err(Problem::new(format!(
                "`init` last ran with {}, which the configuration no longer has",
                other.title()
            )));
        }
        let old = self.state_file_under(recorded.as_ref(), workspace)?;
        let new = self.state_file(workspace)?;
        let is_same = old.canonicalize().ok() == new.canonicalize().ok();
        if is_same || !has_content(&old) || (recorded.is_none() && has_content(&new)) {
            return self.backend.as_ref().map_or(Ok(()), Backend::check_against_init);
        }
        let (old, new) = (old.display(), new.display());
        Err(Problem::new(format!("there is state in `{old}`, but the configuration names `{new}`")))
    }
}
