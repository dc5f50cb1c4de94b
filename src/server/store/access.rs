//! Tokens and registered agents.

use jiff::Timestamp;
use sqlx::query;

use super::db::to_body;
use super::{Agent, Db};
use crate::protocol::{AgentId, Secret};
use crate::server::failure::Result;
use crate::server::signing::fingerprint;

impl Db {
    pub async fn is_admin_token(&mut self, token: &str) -> Result<bool> {
        let select = query("SELECT created_at FROM tokens WHERE fingerprint = $1");
        Ok(self.number(select.bind(fingerprint(token))).await?.is_some())
    }

    pub async fn add_admin_token(&mut self, token: &Secret) -> Result<()> {
        let insert = query("INSERT INTO tokens (fingerprint, created_at) VALUES ($1, $2)")
            .bind(fingerprint(token.expose()))
            .bind(Timestamp::now().as_millisecond());
        self.execute(insert).await
    }

    pub async fn revoke_admin_tokens(&mut self) -> Result<()> {
        self.execute(query("DELETE FROM tokens")).await
    }

    pub async fn agent(&mut self, id: &AgentId) -> Result<Option<Agent>> {
        self.first(query("SELECT body FROM agents WHERE id = $1").bind(id.as_str())).await
    }

    /// Reads the agent, and makes other writers of it wait until this transaction ends.
    pub async fn lock_agent(&mut self, id: &AgentId) -> Result<Option<Agent>> {
        let update = query("UPDATE agents SET body = body WHERE id = $1 RETURNING body");
        self.first(update.bind(id.as_str())).await
    }

    /// The agent that registered with these two fingerprints.
    pub async fn agent_instance(&mut self, token: &str, instance: &str) -> Result<Option<Agent>> {
        let select = query("SELECT body FROM agents WHERE token = $1 AND instance = $2");
        self.first(select.bind(token).bind(instance)).await
    }

    pub async fn save_agent(&mut self, agent: &Agent) -> Result<()> {
        let upsert = query(
            "INSERT INTO agents (id, token, instance, body) VALUES ($1, $2, $3, $4)
             ON CONFLICT (id) DO UPDATE SET body = excluded.body",
        );
        let upsert = upsert.bind(agent.id.as_str()).bind(agent.token.as_str());
        self.execute(upsert.bind(agent.instance.clone()).bind(to_body(agent)?)).await
    }
}
