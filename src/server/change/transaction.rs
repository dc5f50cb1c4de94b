//! Begins and commits a change: one transaction that holds one workspace's row lock.

use jiff::Timestamp;
use serde_json::Value;

use super::untracked_resources::Survey;
use crate::protocol::{JobId, RunId, WorkspaceId};
use crate::server::authz::{Action, Principal, authorize};
use crate::server::base::{AuditEntry, Context, Db, Result};
use crate::server::model::{JobRecord, Run, Workspace, WorkspaceOf};

/// A transaction on one workspace. Changes to the same workspace happen one after another. Dropping
/// one before `commit` undoes it.
pub struct Change<'a> {
    pub context: &'a Context,
    pub db: Db,
    /// The workspace, which `commit` saves if it was changed.
    pub workspace: Workspace,
    revision: i64,
    has_position: bool,
    pub now: Timestamp,
    pub(super) has_moved_run: bool,
    /// The workspace as it was when the change began.
    pub as_found: Workspace,
    /// What was read beforehand for an apply that this change may end.
    pub(super) survey: Option<Survey>,
}

impl<'a> Change<'a> {
    /// Begins a change, after any other change to this workspace has ended.
    pub async fn begin(context: &'a Context, workspace: &WorkspaceId) -> Result<Self> {
        Self::lock(context, WorkspaceOf::Itself(workspace)).await
    }

    async fn lock(context: &'a Context, workspace: WorkspaceOf<'_>) -> Result<Self> {
        let mut db = context.store.write().await?;
        let (workspace, revision) = db.lock_workspace(workspace).await?;
        Ok(Change {
            context,
            db,
            as_found: workspace.clone(),
            workspace,
            revision: revision + 1,
            has_position: false,
            now: Timestamp::now(),
            has_moved_run: false,
            survey: None,
        })
    }

    /// Begins a change, and fails unless `principal` is allowed `action` on the workspace.
    pub async fn begin_as(
        context: &'a Context,
        principal: &Principal,
        action: Action,
        workspace: &WorkspaceId,
    ) -> Result<Self> {
        let change = Self::begin(context, workspace).await?;
        authorize(principal, action, &change.workspace).map(|()| change)
    }

    /// Begins a change to the run's workspace, and reads the run within it.
    pub async fn of_run(context: &'a Context, id: &RunId) -> Result<(Self, Run)> {
        let mut change = Self::lock(context, WorkspaceOf::Run(id)).await?;
        let run = change.db.run(id).await?;
        Ok((change, run))
    }

    /// Begins a change to the job's workspace, and reads the job within it.
    pub async fn of_job(context: &'a Context, id: &JobId) -> Result<(Self, JobRecord)> {
        let mut change = Self::lock(context, WorkspaceOf::Job(id)).await?;
        let job = change.db.job(id).await?;
        Ok((change, job))
    }
}

impl Change<'_> {
    /// Returns a number that is higher than that of any earlier change to this workspace.
    pub fn position(&mut self) -> i64 {
        self.has_position = true;
        self.revision
    }

    /// Records that `principal` did `what`, such as `run.apply`, to `subject` in this workspace.
    pub async fn audit(
        &mut self,
        principal: &Principal,
        what: &str,
        subject: impl ToString,
        details: Value,
    ) -> Result<()> {
        let entry = AuditEntry::new(what, subject, details).in_workspace(&self.workspace.name);
        self.db.audit(principal, entry).await
    }

    /// Starts any run whose turn has come, saves the workspace, and commits.
    pub async fn commit(mut self) -> Result<Workspace> {
        let own_backend = self.workspace.settings.execution.own_backend;
        if self.workspace.current_state != self.as_found.current_state
            || (own_backend && self.has_moved_run)
        {
            self.end_stale_holds().await?;
        }
        if self.has_moved_run || self.workspace.lock != self.as_found.lock {
            self.advance().await?;
        }
        if self.workspace != self.as_found {
            self.notify_workspace_changed().await?;
        }
        if self.workspace != self.as_found || self.has_position {
            self.db.save_workspace(&self.workspace, self.revision).await?;
        }
        self.db.commit().await?;
        Ok(self.workspace)
    }
}
