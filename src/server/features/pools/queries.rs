//! Agent pools.

use sqlx::query;

use super::records::AgentPool;
use crate::server::base::{Db, Failure, PoolId, Result, to_body};

impl Db {
    /// Changes to pools, and to which workspace uses which, happen one after another. Take a
    /// workspace's lock before this one, never after.
    pub async fn lock_pools(&mut self) -> Result<()> {
        self.exclusive("pools").await
    }

    pub async fn stored_pool(&mut self, id: &PoolId) -> Result<AgentPool> {
        let select = query("SELECT body FROM agent_pools WHERE id = $1").bind(id.as_str());
        self.first(select).await?.ok_or_else(|| Failure::not_found("agent pool"))
    }

    pub async fn stored_pools(&mut self) -> Result<Vec<AgentPool>> {
        self.all(query("SELECT body FROM agent_pools ORDER BY name")).await
    }

    pub async fn save_pool(&mut self, pool: &AgentPool) -> Result<()> {
        let upsert = query(
            "INSERT INTO agent_pools (id, name, body) VALUES ($1, $2, $3)
             ON CONFLICT (id) DO UPDATE SET name = excluded.name, body = excluded.body",
        );
        let upsert = upsert.bind(pool.id.as_str()).bind(pool.name.as_str());
        self.execute(upsert.bind(to_body(pool)?)).await
    }

    pub async fn delete_pool(&mut self, id: &PoolId) -> Result<()> {
        self.delete_tokens_of(id.as_str()).await?;
        self.execute(query("DELETE FROM agent_pools WHERE id = $1").bind(id.as_str())).await
    }
}
