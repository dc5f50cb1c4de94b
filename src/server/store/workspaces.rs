//! Organizations, workspaces and their configuration versions.

use sqlx::{Row, query};

use super::db::{from_body, to_body};
use super::{Configuration, ConfigurationId, Db, Run, StateVersion, Workspace};
use crate::protocol::{JobId, RunId, WorkspaceId};
use crate::server::failure::{Failure, Result};

/// What leads to a workspace.
pub enum WorkspaceOf<'a> {
    Itself(&'a WorkspaceId),
    Run(&'a RunId),
    Job(&'a JobId),
}

impl Db {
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

    /// False if the name is taken.
    pub async fn add_workspace(&mut self, workspace: &Workspace) -> Result<bool> {
        let insert = query(
            "INSERT INTO workspaces (id, organization, name, revision, body)
             VALUES ($1, $2, $3, 0, $4) ON CONFLICT DO NOTHING RETURNING revision",
        )
        .bind(workspace.id.as_str())
        .bind(workspace.organization.as_str())
        .bind(workspace.name.as_str())
        .bind(to_body(workspace)?);
        Ok(self.number(insert).await?.is_some())
    }

    pub async fn save_workspace(&mut self, workspace: &Workspace, revision: i64) -> Result<()> {
        let update = query("UPDATE workspaces SET body = $2, revision = $3 WHERE id = $1");
        self.execute(update.bind(workspace.id.as_str()).bind(to_body(workspace)?).bind(revision))
            .await
    }

    /// With all that belongs to it, but for its part of the audit trail.
    pub async fn delete_workspace(&mut self, id: &WorkspaceId) -> Result<()> {
        let of_workspace = |sql: &'static str| query(sql).bind(id.as_str());
        for sql in [
            "DELETE FROM log_chunks WHERE run_id IN (SELECT id FROM runs WHERE workspace_id = $1)",
            "DELETE FROM run_variables WHERE run_id IN (SELECT id FROM runs WHERE workspace_id = $1)",
            "DELETE FROM jobs WHERE workspace_id = $1",
            "DELETE FROM variables WHERE owner_id = $1",
            "DELETE FROM former_secrets WHERE owner_id IN ($1, $1 || '/sets')",
            "DELETE FROM variable_set_workspaces WHERE workspace_id = $1",
        ] {
            self.execute(of_workspace(sql)).await?;
        }
        let [runs, configurations, states] = [
            "DELETE FROM runs WHERE workspace_id = $1 RETURNING body",
            "DELETE FROM configurations WHERE workspace_id = $1 RETURNING body",
            "DELETE FROM state_versions WHERE workspace_id = $1 RETURNING body",
        ]
        .map(of_workspace);
        for Run { progress, .. } in self.all(runs).await? {
            self.release(progress.snapshot);
            self.release(progress.exports.into_values());
        }
        for Configuration { archive, .. } in self.all(configurations).await? {
            self.release(archive);
        }
        for StateVersion { blob, .. } in self.all(states).await? {
            self.release(blob);
        }
        self.execute(of_workspace("DELETE FROM workspaces WHERE id = $1")).await
    }

    pub async fn configuration(&mut self, id: &ConfigurationId) -> Result<Configuration> {
        let select = query("SELECT body FROM configurations WHERE id = $1").bind(id.as_str());
        self.first(select).await?.ok_or_else(|| Failure::not_found("configuration version"))
    }

    pub async fn save_configuration(&mut self, configuration: &Configuration) -> Result<()> {
        let upsert = query(
            "INSERT INTO configurations (id, workspace_id, idle_since, body) VALUES ($1, $2, $3, $4)
             ON CONFLICT (id) DO UPDATE SET idle_since = $3, body = $4",
        )
        .bind(configuration.id.as_str())
        .bind(configuration.workspace.as_str())
        .bind(jiff::Timestamp::now().as_millisecond())
        .bind(to_body(configuration)?);
        self.execute(upsert).await
    }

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
}
