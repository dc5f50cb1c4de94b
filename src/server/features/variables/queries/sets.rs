//! Variable sets, and which workspaces get each.

use std::collections::BTreeSet;
use std::str::FromStr;

use sqlx::{Row, query};

use crate::protocol::{BadId, WorkspaceId};
use crate::server::base::{Db, Failure, Filter, Listing, Page, ProjectId, Result, to_body};
use crate::server::features::variables::records::{VariableSet, VariableSetId};

pub async fn variable_set(db: &mut Db, id: &VariableSetId) -> Result<VariableSet> {
    let select = query("SELECT body FROM variable_sets WHERE id = $1").bind(id.as_str());
    db.first(select).await?.ok_or_else(|| Failure::not_found("variable set"))
}

/// Lists the sets by name.
pub async fn variable_sets(db: &mut Db, page: Page) -> Result<Listing<VariableSet>> {
    db.filtered_page("variable_sets", &Filter::default(), "name", page).await
}

/// Lists the global sets and those that the workspace or its project was given, by name.
pub async fn variable_sets_of(db: &mut Db, workspace: &WorkspaceId) -> Result<Vec<VariableSet>> {
    let select = query(
        "SELECT body FROM variable_sets WHERE is_global = 1
         OR id IN (SELECT set_id FROM variable_set_workspaces WHERE workspace_id = $1)
         OR id IN (SELECT set_id FROM variable_set_projects
             WHERE project_id = (SELECT project_id FROM workspaces WHERE id = $1))
         ORDER BY name",
    );
    db.all(select.bind(workspace.as_str())).await
}

pub async fn save_variable_set(db: &mut Db, set: &VariableSet) -> Result<()> {
    let upsert = query(
        "INSERT INTO variable_sets (id, name, is_global, body) VALUES ($1, $2, $3, $4)
         ON CONFLICT (id) DO UPDATE
         SET name = excluded.name, is_global = excluded.is_global, body = excluded.body",
    );
    let upsert = upsert.bind(set.id.as_str()).bind(set.name.as_str());
    db.execute(upsert.bind(i64::from(set.global)).bind(to_body(set)?)).await
}

pub async fn delete_variable_set(db: &mut Db, id: &VariableSetId) -> Result<()> {
    for sql in [
        "DELETE FROM variables WHERE owner_id = $1",
        "DELETE FROM former_secrets WHERE owner_id = $1",
        "DELETE FROM variable_set_workspaces WHERE set_id = $1",
        "DELETE FROM variable_sets WHERE id = $1",
    ] {
        db.execute(query(sql).bind(id.as_str())).await?;
    }
    Ok(())
}

pub async fn attached_workspaces(
    db: &mut Db,
    set: &VariableSetId,
) -> Result<BTreeSet<WorkspaceId>> {
    ids(db, "SELECT workspace_id FROM variable_set_workspaces WHERE set_id = $1", set.as_str())
        .await
}

pub async fn attached_projects(db: &mut Db, set: &VariableSetId) -> Result<BTreeSet<ProjectId>> {
    ids(db, "SELECT project_id FROM variable_set_projects WHERE set_id = $1", set.as_str()).await
}

/// The sets that the workspace itself was given.
pub async fn sets_attached_to(db: &mut Db, id: &WorkspaceId) -> Result<BTreeSet<VariableSetId>> {
    ids(db, "SELECT set_id FROM variable_set_workspaces WHERE workspace_id = $1", id.as_str()).await
}

pub async fn sets_of_project(db: &mut Db, id: &ProjectId) -> Result<BTreeSet<VariableSetId>> {
    ids(db, "SELECT set_id FROM variable_set_projects WHERE project_id = $1", id.as_str()).await
}

pub async fn workspaces_in(db: &mut Db, project: &ProjectId) -> Result<BTreeSet<WorkspaceId>> {
    ids(db, "SELECT id FROM workspaces WHERE project_id = $1", project.as_str()).await
}

async fn ids<Id: Ord + FromStr<Err = BadId>>(
    db: &mut Db,
    select: &'static str,
    key: &str,
) -> Result<BTreeSet<Id>> {
    let rows = db.rows(query(select).bind(key)).await?;
    rows.iter().map(|row| row.try_get::<String, _>(0)?.parse().map_err(Failure::storage)).collect()
}

pub async fn set_attached_to_project(
    db: &mut Db,
    set: &VariableSetId,
    project: &ProjectId,
    attached: bool,
) -> Result<()> {
    let sql = if attached {
        "INSERT INTO variable_set_projects (set_id, project_id) VALUES ($1, $2)"
    } else {
        "DELETE FROM variable_set_projects WHERE set_id = $1 AND project_id = $2"
    };
    db.execute(query(sql).bind(set.as_str()).bind(project.as_str())).await
}

pub async fn set_attached(
    db: &mut Db,
    set: &VariableSetId,
    workspace: &WorkspaceId,
    attached: bool,
) -> Result<()> {
    let sql = if attached {
        "INSERT INTO variable_set_workspaces (set_id, workspace_id) VALUES ($1, $2)"
    } else {
        "DELETE FROM variable_set_workspaces WHERE set_id = $1 AND workspace_id = $2"
    };
    db.execute(query(sql).bind(set.as_str()).bind(workspace.as_str())).await
}
