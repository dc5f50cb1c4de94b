//! Reads and writes agents, and finds jobs by their tickets and deadlines.

use jiff::Timestamp;
use sqlx::{Row, query};

use super::records::Agent;
use crate::protocol::AgentId;
use crate::server::base::{Db, Result, Store, from_body, to_body};
use crate::server::model::{JobRecord, job_of};

const BATCH: i64 = 200;

pub async fn agent(db: &mut Db, id: &AgentId) -> Result<Option<Agent>> {
    db.first(query("SELECT body FROM agents WHERE id = $1").bind(id.as_str())).await
}

/// Reads the agent, and makes other writers of it wait until this transaction ends.
pub async fn lock_agent(db: &mut Db, id: &AgentId) -> Result<Option<Agent>> {
    let select = db.locking("SELECT body FROM agents WHERE id = $1");
    db.first(select.bind(id.as_str())).await
}

/// The agent that registered with these two fingerprints.
pub async fn agent_instance(db: &mut Db, token: &str, instance: &str) -> Result<Option<Agent>> {
    let select = query("SELECT body FROM agents WHERE token = $1 AND instance = $2");
    db.first(select.bind(token).bind(instance)).await
}

/// Stores a new agent. Returns false if its process has registered already.
pub async fn add_agent(db: &mut Db, agent: &Agent) -> Result<bool> {
    let insert = query(
        "INSERT INTO agents (id, token, instance, body, seen_at) VALUES ($1, $2, $3, $4, $5)
         ON CONFLICT DO NOTHING RETURNING 1",
    )
    .bind(agent.id.as_str())
    .bind(agent.token.as_str())
    .bind(agent.instance.clone())
    .bind(to_body(agent)?)
    .bind(Timestamp::now().as_millisecond());
    Ok(!db.rows(insert).await?.is_empty())
}

pub async fn save_agent(db: &mut Db, agent: &Agent) -> Result<()> {
    let update = query("UPDATE agents SET body = $2 WHERE id = $1");
    db.execute(update.bind(agent.id.as_str()).bind(to_body(agent)?)).await
}

pub async fn job_with_ticket(db: &mut Db, fingerprint: &str) -> Result<Option<JobRecord>> {
    let select = query("SELECT body, deadline FROM jobs WHERE ticket = $1").bind(fingerprint);
    db.rows(select).await?.first().map(job_of).transpose()
}

pub async fn jobs_due(db: &mut Db, now: Timestamp) -> Result<Vec<JobRecord>> {
    let select = query("SELECT body, deadline FROM jobs WHERE deadline <= $1");
    db.rows(select.bind(now.as_millisecond())).await?.iter().map(job_of).collect()
}

pub async fn has_open_jobs(db: &mut Db) -> Result<bool> {
    let select = query("SELECT deadline FROM jobs WHERE deadline IS NOT NULL LIMIT 1");
    Ok(db.number(select).await?.is_some())
}

/// Lets no job's deadline fall before `earliest`.
pub async fn postpone_jobs(db: &mut Db, earliest: Timestamp) -> Result<()> {
    let update = query("UPDATE jobs SET deadline = $1 WHERE deadline < $1");
    db.execute(update.bind(earliest.as_millisecond())).await
}

pub async fn agents_seen_since(db: &mut Db, time: Timestamp) -> Result<Vec<(Agent, Timestamp)>> {
    let select = query("SELECT body, seen_at FROM agents WHERE seen_at >= $1 ORDER BY id");
    let rows = db.rows(select.bind(time.as_millisecond())).await?;
    let seen = |row| {
        Ok((
            from_body(row)?,
            Timestamp::from_millisecond(Row::try_get(row, 1)?).unwrap_or_default(),
        ))
    };
    rows.iter().map(seen).collect()
}

/// Returns a batch of the agents that were last seen before `time`.
pub async fn agents_silent_since(db: &mut Db, time: Timestamp) -> Result<Vec<Agent>> {
    let select = query("SELECT body FROM agents WHERE seen_at < $1 LIMIT $2");
    db.all(select.bind(time.as_millisecond()).bind(BATCH)).await
}

/// Records that an agent has called. Each has its own transaction, so that no two replicas lock
/// rows in opposite orders.
pub async fn mark_seen(store: &Store, agent: &AgentId) -> Result<()> {
    let update = query("UPDATE agents SET seen_at = $2 WHERE id = $1").bind(agent.as_str());
    store.write_one(update.bind(Timestamp::now().as_millisecond())).await.map(drop)
}

/// Marks a batch of the agents that were never marked. Returns whether there were any.
pub async fn mark_new_agents_seen(store: &Store) -> Result<bool> {
    let update = query(
        "UPDATE agents SET seen_at = $1
         WHERE id IN (SELECT id FROM agents WHERE seen_at IS NULL LIMIT $2) RETURNING 1",
    );
    Ok(!store
        .write_one(update.bind(Timestamp::now().as_millisecond()).bind(BATCH))
        .await?
        .is_empty())
}

pub async fn delete_if_silent(store: &Store, agent: &AgentId, since: Timestamp) -> Result<()> {
    let delete = query("DELETE FROM agents WHERE id = $1 AND seen_at < $2");
    store.write_one(delete.bind(agent.as_str()).bind(since.as_millisecond())).await.map(drop)
}
