//! Finds, locks and saves workspaces.

use sqlx::{Row, query};

use super::workspace::{Lock, Workspace};
use crate::protocol::{JobId, RunId, WorkspaceId};
use crate::server::base::{
    Db, Failure, FailureKind, Filter, RepositoryId, Result, fingerprint, from_body, searchable,
    to_body,
};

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
        let select = query("SELECT name FROM organizations WHERE name = $1 OR given_name = $1");
        let rows = self.rows(select.bind(name));
        rows.await?.first().map(drop).ok_or_else(|| Failure::not_found("organization"))
    }

    /// The name that the one organization was given, or else `default`.
    pub async fn organization_name(&mut self) -> Result<String> {
        let rows = self.rows(query("SELECT COALESCE(given_name, name) FROM organizations")).await?;
        Ok(rows.first().ok_or_else(|| Failure::not_found("organization"))?.try_get(0)?)
    }

    /// Finds the workspace that had this name, in any case, before it was renamed.
    pub async fn workspace_once_named(&mut self, name: &str) -> Result<Option<Workspace>> {
        let select = query(
            "SELECT body FROM workspaces
             WHERE id = (SELECT workspace_id FROM former_names WHERE lower_name = $1)",
        );
        self.first(select.bind(name.to_ascii_lowercase())).await
    }

    pub async fn workspace(&mut self, id: &WorkspaceId) -> Result<Workspace> {
        let select = query("SELECT body FROM workspaces WHERE id = $1").bind(id.as_str());
        self.first(select).await?.ok_or_else(|| Failure::not_found("workspace"))
    }

    pub async fn workspace_named(&mut self, organization: &str, name: &str) -> Result<Workspace> {
        let select = query(
            "SELECT body FROM workspaces WHERE name = $2 AND organization =
                 (SELECT name FROM organizations WHERE name = $1 OR given_name = $1)",
        );
        let found = self.first(select.bind(organization).bind(name)).await?;
        found.ok_or_else(|| Failure::not_found("workspace"))
    }

    /// Reads every workspace, which is too slow for anything that a request or an event starts.
    pub async fn all_workspaces(&mut self) -> Result<Vec<Workspace>> {
        self.all(query("SELECT body FROM workspaces")).await
    }

    /// Reads the workspaces that pass `filter`, by name.
    pub async fn workspaces_where(&mut self, filter: &Filter) -> Result<Vec<Workspace>> {
        self.all(filter.query("SELECT body FROM workspaces", "ORDER BY name")).await
    }

    /// Reads the workspaces that follow a repository, by name.
    pub async fn workspaces_of_repository(&mut self, id: &RepositoryId) -> Result<Vec<Workspace>> {
        let select = query("SELECT body FROM workspaces WHERE repository_id = $1 ORDER BY name");
        self.all(select.bind(id.as_str())).await
    }

    /// Reads the workspaces whose `column` holds `id`, by name, and also those whose columns are
    /// out of date. The caller checks each, and so misses none that an earlier release has changed.
    pub async fn possible_users_of(&mut self, column: &str, id: &str) -> Result<Vec<Workspace>> {
        let mut filter = Filter::default();
        let id = filter.text(id);
        filter.and(format!(
            "id IN (SELECT id FROM workspaces WHERE {column} = {id}
             UNION ALL SELECT id FROM workspaces WHERE indexed_revision <> revision)"
        ));
        self.workspaces_where(&filter).await
    }

    /// Saves the body, and with it all that workspaces are filtered and ordered by.
    pub async fn save_workspace(&mut self, workspace: &Workspace, revision: i64) -> Result<()> {
        let settings = &workspace.settings;
        let next_check = workspace.next_check().map(|due| due.as_millisecond());
        let update = query(
            "UPDATE workspaces SET body = $2, revision = $3, indexed_revision = $3, created_at = $4,
                 state_changed_at =
                     COALESCE((SELECT s.created_at * 1000000 FROM state_versions s WHERE s.id = $5), $4),
                 current_run_id = $6,
                 current_run_at = COALESCE((SELECT r.created_at FROM runs r WHERE r.id = $6), 0),
                 pool_id = $7, ssh_key_id = $8, is_stranded = $9, check_due = $10,
                 name = $11, lower_name = $12, project_id = $13, drift = $14,
                 repository_id = $15
             WHERE id = $1 RETURNING indexed_tags",
        )
        .bind(workspace.id.as_str())
        .bind(to_body(workspace)?)
        .bind(revision)
        .bind(i64::try_from(workspace.created_at.as_nanosecond()).unwrap_or(i64::MAX))
        .bind(workspace.current_state.as_ref().map(ToString::to_string))
        .bind(workspace.current_run().map(ToString::to_string))
        .bind(settings.execution.pool_id().to_string())
        .bind(settings.ssh_key.as_ref().map(ToString::to_string))
        .bind(i64::from(matches!(workspace.lock, Some(Lock::Stranded { .. }))))
        .bind(if workspace.drift.under_way.is_some() { Some(0) } else { next_check })
        .bind(workspace.name.as_str())
        .bind(workspace.name.to_ascii_lowercase())
        .bind(workspace.project.as_str())
        .bind(workspace.drift.result.as_ref().map(|it| it.state().as_str().to_owned()))
        .bind(settings.git.repository.as_ref().map(|link| link.id().to_string()));
        let rows = self.rows(update).await?;
        let row = rows.first().ok_or_else(|| Failure::not_found("workspace"))?;
        let digest = fingerprint(&to_body(&(&settings.tags, &settings.tag_bindings))?);
        if row.try_get::<String, _>(0)? != digest {
            self.index_tags(workspace, &digest).await?;
        }
        Ok(())
    }

    async fn index_tags(&mut self, workspace: &Workspace, digest: &str) -> Result<()> {
        let with_id = |sql: &'static str| query(sql).bind(workspace.id.as_str());
        self.execute(with_id("DELETE FROM workspace_tags WHERE workspace_id = $1")).await?;
        for name in &workspace.settings.tags {
            let insert =
                "INSERT INTO workspace_tags (workspace_id, name, lower_name) VALUES ($1, $2, $3)";
            self.execute(with_id(insert).bind(name.as_str()).bind(searchable(name))).await?;
        }
        for (key, value) in &workspace.settings.tag_bindings {
            let insert =
                "INSERT INTO workspace_tags (workspace_id, name, binding) VALUES ($1, $2, $3)";
            self.execute(with_id(insert).bind(key.as_str()).bind(format!("{key},{value}"))).await?;
        }
        let update = with_id("UPDATE workspaces SET indexed_tags = $2 WHERE id = $1");
        self.execute(update.bind(digest)).await
    }

    /// Finds more than one only in data of an early release, which told names apart by their case.
    pub async fn workspaces_in_any_case(
        &mut self,
        organization: &str,
        name: &str,
    ) -> Result<Vec<Workspace>> {
        let select = query(
            "SELECT body FROM workspaces WHERE LOWER(name) = $2 AND organization =
                 (SELECT name FROM organizations WHERE name = $1 OR given_name = $1)",
        );
        self.all(select.bind(organization).bind(name.to_ascii_lowercase())).await
    }

    /// Finds the workspace of exactly this name, or else the only one whose name differs in case.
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
