//! Keeps the last apply's own variables, with which a drift check plans again.

use sqlx::query;

use crate::protocol::{Variable, WorkspaceId};
use crate::server::base::{Db, Failure, Result, to_body};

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
