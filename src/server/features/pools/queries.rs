//! Agent pools.

use sqlx::query;

use super::records::AgentPool;
use crate::server::base::{Db, Failure, PoolId, Result, to_body};

/// Changes to pools, and to which workspace uses which, happen one after another. Take a
/// workspace's lock before this one, never after.
pub async fn lock_pools(db: &mut Db) -> Result<()> {
    db.exclusive("pools").await
}

pub async fn stored_pool(db: &mut Db, id: &PoolId) -> Result<AgentPool> {
    let select = query("SELECT body FROM agent_pools WHERE id = $1").bind(id.as_str());
    db.first(select).await?.ok_or_else(|| Failure::not_found("agent pool"))
}

pub async fn stored_pools(db: &mut Db) -> Result<Vec<AgentPool>> {
    db.all(query("SELECT body FROM agent_pools ORDER BY name")).await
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
