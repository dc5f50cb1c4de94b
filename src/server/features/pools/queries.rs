//! Reads and writes agent pools, and finds the workspaces that use them.

use sqlx::{Row, query};

use super::records::AgentPool;
use crate::protocol::WorkspaceId;
use crate::server::base::{Db, Failure, Filter, PoolId, Result, to_body};
use crate::server::model::{Scope, Workspace};

/// Changes to pools, and to which workspace uses which, happen one after another. Take a
/// workspace's lock before this one, never after.
pub async fn lock_pools(db: &mut Db) -> Result<()> {
    db.exclusive("pools").await
}

pub async fn stored_pool(db: &mut Db, id: &PoolId) -> Result<AgentPool> {
    let select = query("SELECT body FROM agent_pools WHERE id = $1").bind(id.as_str());
    db.first(select).await?.ok_or_else(|| Failure::not_found("agent pool"))
}

/// The default pool has a row once its scope was changed. Only the scope in it counts.
pub async fn stored_default_pool(db: &mut Db) -> Result<Option<AgentPool>> {
    let select = query("SELECT body FROM agent_pools WHERE id = $1");
    db.first(select.bind(PoolId::default().to_string())).await
}

/// Lists all pools but the default one, by name.
pub async fn stored_pools(db: &mut Db) -> Result<Vec<AgentPool>> {
    let select = query("SELECT body FROM agent_pools WHERE id <> $1 ORDER BY name");
    db.all(select.bind(PoolId::default().to_string())).await
}

pub async fn save_pool(db: &mut Db, pool: &AgentPool) -> Result<()> {
    let upsert = query(
        "INSERT INTO agent_pools (id, name, body) VALUES ($1, $2, $3)
         ON CONFLICT (id) DO UPDATE SET name = excluded.name, body = excluded.body",
    );
    let upsert = upsert.bind(pool.id.as_str()).bind(pool.name.as_str());
    db.execute(upsert.bind(to_body(pool)?)).await
}

pub async fn delete_pool(db: &mut Db, id: &PoolId) -> Result<()> {
    db.delete_tokens_of(id.as_str()).await?;
    db.execute(query("DELETE FROM agent_pools WHERE id = $1").bind(id.as_str())).await
}

pub async fn users_in_scope(db: &mut Db, scope: &Scope, pool: &PoolId) -> Result<Vec<Workspace>> {
    let mut filter = Filter::default();
    scope.restrict(&mut filter, "id");
    filter.and_in("pool_id", [pool]);
    db.workspaces_where(&filter).await
}

/// Reads the id and the pool of each workspace in `scope`, by name, and none of their bodies.
pub async fn assignments(db: &mut Db, scope: &Scope) -> Result<Vec<(WorkspaceId, PoolId)>> {
    let mut filter = Filter::default();
    scope.restrict(&mut filter, "id");
    filter.and("pool_id IS NOT NULL");
    let select = filter.query("SELECT id, pool_id FROM workspaces", "ORDER BY name");
    let mut found = Vec::new();
    for row in db.rows(select).await? {
        let (workspace, pool): (String, String) = (row.try_get(0)?, row.try_get(1)?);
        let workspace = workspace.parse().map_err(Failure::storage)?;
        found.push((workspace, pool.parse().map_err(Failure::storage)?));
    }
    Ok(found)
}
