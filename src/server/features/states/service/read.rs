//! Reads state versions and their files.

use crate::server::base::{Control, Download, Failure, Result, StateVersionId};
use crate::server::model::{StateStatus, StateVersion, Workspace};

const READ_ATTEMPTS: usize = 3;

impl Control {
    /// The file of a version. A checkpoint that has just been replaced yields the current state.
    pub async fn open_state(&self, id: &StateVersionId) -> Result<Download> {
        let mut db = self.store.read();
        let mut outcome = Err(Failure::not_found("state file"));
        for _ in 0..READ_ATTEMPTS {
            let mut version = db.state_version(id).await?;
            if version.status == StateStatus::Replaced {
                version = self.current_state(&db.workspace(&version.workspace).await?).await?;
            }
            if let Some(blob) = &version.blob {
                outcome = self.store.blobs().get(blob).await;
            }
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }

    pub async fn current_state(&self, workspace: &Workspace) -> Result<StateVersion> {
        let id = workspace.current_state.as_ref();
        self.store
            .read()
            .state_version(id.ok_or_else(|| Failure::not_found("state version"))?)
            .await
    }
}
