//! Finds the checks that are due, and keeps the last apply's own variables for them.

use sqlx::query;

use crate::protocol::{Variable, WorkspaceId};
use crate::server::base::{Db, Failure, PoolId, Result, to_body};
use crate::server::model::Workspace;

/// Reads the pool's first `limit` workspaces: those that are being checked, then the longest due.
pub async fn check_queue(db: &mut Db, pool: &PoolId, limit: usize) -> Result<Vec<Workspace>> {
    let select = query(
        "SELECT body FROM workspaces WHERE pool_id = $1 AND check_due IS NOT NULL
         ORDER BY check_due, id LIMIT $2",
    );
    db.all(select.bind(pool.as_str()).bind(limit as i64)).await
}

pub async fn keep_baseline_variables(
    db: &mut Db,
    workspace: &WorkspaceId,
    variables: &[Variable],
) -> Result<()> {
    let insert = query("INSERT INTO baseline_variables (workspace_id, body) VALUES ($1, $2)");
    let sealed = db.seal(&label(workspace), &to_body(&variables)?.into());
    db.execute(insert.bind(workspace.as_str()).bind(to_body(&sealed)?)).await
}

pub async fn delete_baseline_variables(db: &mut Db, workspace: &WorkspaceId) -> Result<()> {
    let delete = query("DELETE FROM baseline_variables WHERE workspace_id = $1");
    db.execute(delete.bind(workspace.as_str())).await
}

pub async fn baseline_variables(db: &mut Db, workspace: &WorkspaceId) -> Result<Vec<Variable>> {
    let select = query("SELECT body FROM baseline_variables WHERE workspace_id = $1");
    let Some(sealed) = db.first(select.bind(workspace.as_str())).await? else {
        return Ok(Vec::new());
    };
    serde_json::from_str(db.unseal(&label(workspace), &sealed)?.expose()).map_err(Failure::storage)
}

fn label(workspace: &WorkspaceId) -> String {
    format!("{workspace}/baseline")
}
