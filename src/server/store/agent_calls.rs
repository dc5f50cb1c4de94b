//! When each agent last called, so that those that are gone can be forgotten.

use std::collections::HashSet;

use jiff::Timestamp;
use parking_lot::Mutex;
use sqlx::query;

use super::{Agent, Db, Store};
use crate::protocol::AgentId;
use crate::server::failure::Result;

const BATCH: i64 = 200;

/// The agents that have called since this was last written down. A call costs no write.
#[derive(Default)]
pub(super) struct Callers(Mutex<HashSet<AgentId>>);

impl Store {
    pub fn note_call_of(&self, agent: &AgentId) {
        self.0.callers.0.lock().insert(agent.clone());
    }

    /// Deletes the agents that have not called since `cutoff`, unless their job is open.
    pub async fn forget_agents_silent_since(&self, cutoff: Timestamp) -> Result<()> {
        let callers = std::mem::take(&mut *self.0.callers.0.lock());
        for id in &callers {
            self.mark_seen(id).await?;
        }
        let mark_new = "UPDATE agents SET seen_at = $1
            WHERE id IN (SELECT id FROM agents WHERE seen_at IS NULL LIMIT $2) RETURNING 1";
        let mark_new = || query(mark_new).bind(Timestamp::now().as_millisecond()).bind(BATCH);
        while !self.write_one(mark_new()).await?.is_empty() {}
        loop {
            let silent = self.read().agents_silent_since(cutoff).await?;
            if silent.is_empty() {
                return Ok(());
            }
            let open_jobs = self.read().open_jobs().await?;
            for agent in silent {
                if open_jobs.iter().any(|job| agent.job.as_ref() == Some(&job.id)) {
                    self.mark_seen(&agent.id).await?;
                } else {
                    let delete = query("DELETE FROM agents WHERE id = $1 AND seen_at < $2");
                    let delete = delete.bind(agent.id.as_str()).bind(cutoff.as_millisecond());
                    self.write_one(delete).await?;
                }
            }
        }
    }

    /// One row at a time, so that no two replicas lock rows in opposite orders.
    async fn mark_seen(&self, agent: &AgentId) -> Result<()> {
        let update = query("UPDATE agents SET seen_at = $2 WHERE id = $1").bind(agent.as_str());
        self.write_one(update.bind(Timestamp::now().as_millisecond())).await.map(drop)
    }
}

impl Db {
    /// Some of them.
    async fn agents_silent_since(&mut self, time: Timestamp) -> Result<Vec<Agent>> {
        let select = query("SELECT body FROM agents WHERE seen_at < $1 LIMIT $2");
        self.all(select.bind(time.as_millisecond()).bind(BATCH)).await
    }
}
