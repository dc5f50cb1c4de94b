//! Variable sets, and which workspaces get each.

use std::collections::BTreeSet;

use sqlx::{Row, query};

use crate::protocol::WorkspaceId;
use crate::server::base::{Db, Failure, Filter, Listing, Page, Result, to_body};
use crate::server::features::variables::records::{VariableSet, VariableSetId};

pub async fn variable_set(db: &mut Db, id: &VariableSetId) -> Result<VariableSet> {
    let select = query("SELECT body FROM variable_sets WHERE id = $1").bind(id.as_str());
    db.first(select).await?.ok_or_else(|| Failure::not_found("variable set"))
}

/// Lists the sets by name.
pub async fn variable_sets(db: &mut Db, page: Page) -> Result<Listing<VariableSet>> {
    db.filtered_page("variable_sets", &Filter::default(), "name", page).await
}

/// Lists the global sets and those that the workspace was given, by name.
pub async fn variable_sets_of(db: &mut Db, workspace: &WorkspaceId) -> Result<Vec<VariableSet>> {
    let select = query(
        "SELECT body FROM variable_sets WHERE is_global = 1
         OR id IN (SELECT set_id FROM variable_set_workspaces WHERE workspace_id = $1)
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
    let select = query("SELECT workspace_id FROM variable_set_workspaces WHERE set_id = $1");
    let rows = db.rows(select.bind(set.as_str())).await?;
    rows.iter().map(|row| row.try_get::<String, _>(0)?.parse().map_err(Failure::storage)).collect()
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
