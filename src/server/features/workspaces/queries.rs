//! Adds, searches and deletes workspaces.

use sqlx::query;

use crate::protocol::WorkspaceId;
use crate::server::base::{Db, Result, like_literal, to_body};
use crate::server::model::{Configuration, Run, StateVersion, Workspace};

/// False if the name is taken.
pub async fn add_workspace(db: &mut Db, workspace: &Workspace) -> Result<bool> {
    let insert = query(
        "INSERT INTO workspaces (id, organization, name, revision, body)
         VALUES ($1, $2, $3, 0, $4) ON CONFLICT DO NOTHING RETURNING revision",
    )
    .bind(workspace.id.as_str())
    .bind(workspace.organization.as_str())
    .bind(workspace.name.as_str())
    .bind(to_body(workspace)?);
    Ok(db.number(insert).await?.is_some())
}

/// With all that belongs to it, but for its part of the audit trail.
pub async fn delete_workspace(db: &mut Db, id: &WorkspaceId) -> Result<()> {
    let of_workspace = |sql: &'static str| query(sql).bind(id.as_str());
    for sql in [
        "DELETE FROM log_chunks WHERE run_id IN (SELECT id FROM runs WHERE workspace_id = $1)",
        "DELETE FROM run_variables WHERE run_id IN (SELECT id FROM runs WHERE workspace_id = $1)",
        "DELETE FROM jobs WHERE workspace_id = $1",
        "DELETE FROM variables WHERE owner_id = $1",
        "DELETE FROM former_secrets WHERE owner_id IN ($1, $1 || '/sets')",
        "DELETE FROM variable_set_workspaces WHERE workspace_id = $1",
    ] {
        db.execute(of_workspace(sql)).await?;
    }
    let [runs, configurations, states] = [
        "DELETE FROM runs WHERE workspace_id = $1 RETURNING body",
        "DELETE FROM configurations WHERE workspace_id = $1 RETURNING body",
        "DELETE FROM state_versions WHERE workspace_id = $1 RETURNING body",
    ]
    .map(of_workspace);
    for Run { progress, .. } in db.all(runs).await? {
        db.release(progress.snapshot);
        db.release(progress.exports.into_values());
    }
    for Configuration { archive, .. } in db.all(configurations).await? {
        db.release(archive);
    }
    for StateVersion { blob, .. } in db.all(states).await? {
        db.release(blob);
    }
    db.execute(of_workspace("DELETE FROM workspaces WHERE id = $1")).await
}

/// Those whose name holds `part` and fits `pattern`, in which `*` is any text, in any case.
pub async fn search_workspaces(
    db: &mut Db,
    organization: &str,
    part: Option<&str>,
    pattern: Option<&str>,
) -> Result<Vec<Workspace>> {
    let select = query(
        "SELECT body FROM workspaces WHERE organization = $1
         AND LOWER(name) LIKE $2 ESCAPE '!' AND LOWER(name) LIKE $3 ESCAPE '!'",
    );
    let part = format!("%{}%", like_literal(part.unwrap_or_default()));
    let pattern = like_literal(pattern.unwrap_or("*")).replace('*', "%");
    db.all(select.bind(organization).bind(part).bind(pattern)).await
}
