//! Organizations, workspaces and their configuration versions.

use sqlx::{Row, query};

use super::batch::Write;
use super::db::{from_body, from_column, to_body};
use super::held::Held;
use super::jobs::job_of;
use super::lookups::Table;
use super::row_locks::RowLock;
use super::{Configuration, ConfigurationId, Db, Run, StateVersion, Store, Workspace};
use crate::protocol::{JobId, RunId, WorkspaceId};
use crate::server::failure::{Failure, Result};

/// What leads to a workspace.
pub enum WorkspaceOf<'a> {
    Itself(&'a WorkspaceId),
    Run(&'a RunId),
    Job(&'a JobId),
}

impl Store {
    /// Begins a transaction for which the workspace's other writers wait, and gives its revision.
    pub async fn lock_workspace(&self, of: WorkspaceOf<'_>) -> Result<(Db, Workspace, i64)> {
        let (what, lock, id) = match of {
            WorkspaceOf::Itself(id) => ("workspace", RowLock::WORKSPACE, id.as_str()),
            WorkspaceOf::Run(id) => ("run", RowLock::RUN, id.as_str()),
            WorkspaceOf::Job(id) => ("job", RowLock::JOB, id.as_str()),
        };
        let (mut db, row) = self.write_locking(lock, id).await?;
        let row = &row.ok_or_else(|| Failure::not_found(what))?;
        let workspace: Workspace = from_column(row, "workspace")?;
        db.held = Held::of(workspace.id.clone());
        match of {
            WorkspaceOf::Itself(_) => {}
            WorkspaceOf::Run(_) => db.held.note_run(&from_body(row)?),
            WorkspaceOf::Job(_) => db.held.note_job(&job_of(row)?),
        }
        Ok((db, workspace, row.try_get("revision")?))
    }
}

impl Db {
    pub async fn require_organization(&mut self, name: &str) -> Result<()> {
        let rows = self.rows(query("SELECT name FROM organizations WHERE name = $1").bind(name));
        rows.await?.first().map(drop).ok_or_else(|| Failure::not_found("organization"))
    }

    pub async fn workspace(&mut self, id: &WorkspaceId) -> Result<Workspace> {
        self.find(Table::WORKSPACES, id.as_str())
            .await?
            .ok_or_else(|| Failure::not_found("workspace"))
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
        let sql = "UPDATE workspaces SET body = $2, revision = $3 WHERE id = $1";
        let values =
            vec![workspace.id.as_str().into(), to_body(workspace)?.into(), revision.into()];
        let row = Some(workspace.id.to_string());
        self.write_soon(Write { table: "workspaces", row, sql, values }).await
    }

    /// With all that belongs to it, but for its part of the audit trail.
    pub async fn delete_workspace(&mut self, id: &WorkspaceId) -> Result<()> {
        self.held = Held::default();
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
        self.find(Table::CONFIGURATIONS, id.as_str())
            .await?
            .ok_or_else(|| Failure::not_found("configuration version"))
    }

    pub async fn save_configuration(&mut self, configuration: &Configuration) -> Result<()> {
        let sql =
            "INSERT INTO configurations (id, workspace_id, idle_since, body) VALUES ($1, $2, $3, $4)
             ON CONFLICT (id) DO UPDATE SET idle_since = $3, body = $4";
        let values = vec![
            configuration.id.as_str().into(),
            configuration.workspace.as_str().into(),
            jiff::Timestamp::now().as_millisecond().into(),
            to_body(configuration)?.into(),
        ];
        let row = Some(configuration.id.to_string());
        self.write_soon(Write { table: "configurations", row, sql, values }).await
    }
}
