//! Registered agents.

use jiff::Timestamp;
use sqlx::query;

use super::records::Agent;
use crate::protocol::AgentId;
use crate::server::base::{Db, Result, to_body};
use crate::server::model::{JobRecord, job_of};

pub const BATCH: i64 = 200;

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

    pub async fn job_with_ticket(&mut self, fingerprint: &str) -> Result<Option<JobRecord>> {
        let select = query("SELECT body, deadline FROM jobs WHERE ticket = $1").bind(fingerprint);
        self.rows(select).await?.first().map(job_of).transpose()
    }

    pub async fn jobs_due(&mut self, now: Timestamp) -> Result<Vec<JobRecord>> {
        let select = query("SELECT body, deadline FROM jobs WHERE deadline <= $1");
        self.rows(select.bind(now.as_millisecond())).await?.iter().map(job_of).collect()
    }

    pub async fn has_open_jobs(&mut self) -> Result<bool> {
        let select = query("SELECT deadline FROM jobs WHERE deadline IS NOT NULL LIMIT 1");
        Ok(self.number(select).await?.is_some())
    }

    /// Lets no job's deadline fall before `earliest`.
    pub async fn postpone_jobs(&mut self, earliest: Timestamp) -> Result<()> {
        let update = query("UPDATE jobs SET deadline = $1 WHERE deadline < $1");
        self.execute(update.bind(earliest.as_millisecond())).await
    }

    /// Some of them.
    pub async fn agents_silent_since(&mut self, time: Timestamp) -> Result<Vec<Agent>> {
        let select = query("SELECT body FROM agents WHERE seen_at < $1 LIMIT $2");
        self.all(select.bind(time.as_millisecond()).bind(BATCH)).await
    }
}
