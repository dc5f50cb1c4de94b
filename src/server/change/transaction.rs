//! One transaction on one workspace, in which events become stored statuses and their effects.

use jiff::Timestamp;
use serde_json::Value;

use crate::protocol::{JobId, RunId, WorkspaceId};
use crate::server::authz::Caller;
use crate::server::base::{Act, Control, Db, Result};
use crate::server::model::{Access, JobRecord, Run, Workspace, WorkspaceOf};

/// Changes to one workspace happen one after another. Dropping one before `commit` undoes it.
pub struct Change<'a> {
    pub control: &'a Control,
    pub db: Db,
    /// Saved by `commit`.
    pub workspace: Workspace,
    revision: i64,
    has_position: bool,
    pub now: Timestamp,
    pub(super) has_moved_run: bool,
    pub as_found: Workspace,
}

impl Control {
    pub async fn change(&self, workspace: &WorkspaceId) -> Result<Change<'_>> {
        self.change_workspace_of(WorkspaceOf::Itself(workspace)).await
    }

    async fn change_workspace_of(&self, workspace: WorkspaceOf<'_>) -> Result<Change<'_>> {
        let mut db = self.store.write().await?;
        let (workspace, revision) = db.lock_workspace(workspace).await?;
        Ok(Change {
            control: self,
            db,
            as_found: workspace.clone(),
            workspace,
            revision: revision + 1,
            has_position: false,
            now: Timestamp::now(),
            has_moved_run: false,
        })
    }

    /// A change for which `caller` needs `access`.
    pub async fn change_as(
        &self,
        caller: &Caller,
        access: Access,
        workspace: &WorkspaceId,
    ) -> Result<Change<'_>> {
        let change = self.change(workspace).await?;
        caller.require(access, &change.workspace.name).map(|()| change)
    }

    pub async fn change_run(&self, id: &RunId) -> Result<(Change<'_>, Run)> {
        let mut change = self.change_workspace_of(WorkspaceOf::Run(id)).await?;
        let run = change.db.run(id).await?;
        Ok((change, run))
    }

    pub async fn change_job(&self, id: &JobId) -> Result<(Change<'_>, JobRecord)> {
        let mut change = self.change_workspace_of(WorkspaceOf::Job(id)).await?;
        let job = change.db.job(id).await?;
        Ok((change, job))
    }
}

impl Change<'_> {
    /// Higher than that of any earlier change to this workspace.
    pub fn position(&mut self) -> i64 {
        self.has_position = true;
        self.revision
    }

    /// Records that `caller` did `what`, such as `run.apply`, to `subject` in this workspace.
    pub async fn audit(
        &mut self,
        caller: &Caller,
        what: &str,
        subject: impl ToString,
        details: Value,
    ) -> Result<()> {
        let act = Act::new(what, subject, details).in_workspace(&self.workspace.name);
        self.db.audit(caller, act).await
    }

    pub async fn commit(mut self) -> Result<Workspace> {
        if self.has_moved_run || self.workspace.lock != self.as_found.lock {
            self.advance().await?;
        }
        if self.workspace != self.as_found {
            self.reschedule().await?;
        }
        if self.workspace != self.as_found || self.has_position {
            self.db.save_workspace(&self.workspace, self.revision).await?;
        }
        self.db.commit().await?;
        Ok(self.workspace)
    }
}
