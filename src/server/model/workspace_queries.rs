//! Finds, locks and saves workspaces.

use sqlx::{Row, query};

use super::workspace::Workspace;
use crate::protocol::{JobId, RunId, WorkspaceId};
use crate::server::base::{Db, Failure, FailureKind, Result, from_body, to_body};

/// What leads to a workspace.
pub enum WorkspaceOf<'a> {
    Itself(&'a WorkspaceId),
    Run(&'a RunId),
    Job(&'a JobId),
}

impl Db {
    /// Makes the workspace's other writers wait until this transaction ends. Also returns its revision.
    pub async fn lock_workspace(&mut self, of: WorkspaceOf<'_>) -> Result<(Workspace, i64)> {
        // The job's own row is locked too, since an outage postpones jobs without their workspaces.
        let (what, id, select) = match of {
            WorkspaceOf::Itself(id) => {
                ("workspace", id.as_str(), "SELECT body, revision FROM workspaces WHERE id = $1")
            }
            WorkspaceOf::Run(id) => (
                "run",
                id.as_str(),
                "SELECT w.body, revision FROM workspaces w JOIN runs r ON r.workspace_id = w.id
                 WHERE r.id = $1",
            ),
            WorkspaceOf::Job(id) => (
                "job",
                id.as_str(),
                "SELECT w.body, revision FROM workspaces w JOIN jobs j ON j.workspace_id = w.id
                 WHERE j.id = $1",
            ),
        };
        let rows = self.rows(self.locking(select).bind(id)).await?;
        let row = rows.first().ok_or_else(|| Failure::not_found(what))?;
        Ok((from_body(row)?, row.try_get("revision")?))
    }

    pub async fn require_organization(&mut self, name: &str) -> Result<()> {
        let rows = self.rows(query("SELECT name FROM organizations WHERE name = $1").bind(name));
        rows.await?.first().map(drop).ok_or_else(|| Failure::not_found("organization"))
    }

    pub async fn workspace(&mut self, id: &WorkspaceId) -> Result<Workspace> {
        let select = query("SELECT body FROM workspaces WHERE id = $1").bind(id.as_str());
        self.first(select).await?.ok_or_else(|| Failure::not_found("workspace"))
    }

    pub async fn workspace_named(&mut self, organization: &str, name: &str) -> Result<Workspace> {
        let select = query("SELECT body FROM workspaces WHERE organization = $1 AND name = $2");
        let found = self.first(select.bind(organization).bind(name)).await?;
        found.ok_or_else(|| Failure::not_found("workspace"))
    }

    pub async fn workspaces(&mut self, organization: &str) -> Result<Vec<Workspace>> {
        self.all(query("SELECT body FROM workspaces WHERE organization = $1").bind(organization))
            .await
    }

    pub async fn save_workspace(&mut self, workspace: &Workspace, revision: i64) -> Result<()> {
        let update = query("UPDATE workspaces SET body = $2, revision = $3 WHERE id = $1");
        self.execute(update.bind(workspace.id.as_str()).bind(to_body(workspace)?).bind(revision))
            .await
    }

    /// More than one only if they were made when names were still told apart by their case.
    pub async fn workspaces_in_any_case(
        &mut self,
        organization: &str,
        name: &str,
    ) -> Result<Vec<Workspace>> {
        let select =
            query("SELECT body FROM workspaces WHERE organization = $1 AND LOWER(name) = $2");
        self.all(select.bind(organization).bind(name.to_ascii_lowercase())).await
    }

    /// The one of exactly this name, or else the only one whose name differs in case.
    pub async fn workspace_in_any_case(
        &mut self,
        organization: &str,
        name: &str,
    ) -> Result<Option<Workspace>> {
        match self.workspace_named(organization, name).await {
            Err(failure) if failure.kind == FailureKind::NotFound => {}
            found => return found.map(Some),
        }
        let mut found = self.workspaces_in_any_case(organization, name).await?;
        if found.len() > 1 {
            return Err(Failure::invalid(format!(
                "several workspaces are named {name} but for the case of letters; write the name \
                 exactly as `outrider workspace list` has it"
            )));
        }
        Ok(found.pop())
    }
}
