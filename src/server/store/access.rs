//! Registered agents.

use sqlx::query;

use super::db::to_body;
use super::{Agent, Db};
use crate::protocol::AgentId;
use crate::server::failure::Result;

impl Db {
    pub async fn agent(&mut self, id: &AgentId) -> Result<Option<Agent>> {
        self.first(query("SELECT body FROM agents WHERE id = $1").bind(id.as_str())).await
    }

    /// Reads the agent, and makes other writers of it wait until this transaction ends.
    pub async fn lock_agent(&mut self, id: &AgentId) -> Result<Option<Agent>> {
        let select = self.locking("SELECT body FROM agents WHERE id = $1");
        self.first(select.bind(id.as_str())).await
    }

    /// The agent that registered with these two fingerprints.
    pub async fn agent_instance(&mut self, token: &str, instance: &str) -> Result<Option<Agent>> {
        let select = query("SELECT body FROM agents WHERE token = $1 AND instance = $2");
        self.first(select.bind(token).bind(instance)).await
    }

    /// Returns false if the agent's process has registered already.
    pub async fn add_agent(&mut self, agent: &Agent) -> Result<bool> {
        let insert = query(
            "INSERT INTO agents (id, token, instance, body) VALUES ($1, $2, $3, $4)
             ON CONFLICT DO NOTHING RETURNING 1",
        )
        .bind(agent.id.as_str())
        .bind(agent.token.as_str())
        .bind(agent.instance.clone())
        .bind(to_body(agent)?);
        Ok(!self.rows(insert).await?.is_empty())
    }

    pub async fn save_agent(&mut self, agent: &Agent) -> Result<()> {
        let update = query("UPDATE agents SET body = $2 WHERE id = $1");
        self.execute(update.bind(agent.id.as_str()).bind(to_body(agent)?)).await
    }
}
