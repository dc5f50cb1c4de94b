//! Notes when each agent last called, so that those that are gone can be forgotten.

use std::collections::HashSet;

use jiff::Timestamp;
use parking_lot::Mutex;
use sqlx::query;

use crate::protocol::AgentId;
use crate::server::base::{Control, Result};
use crate::server::features::agents::queries::BATCH;

/// The agents that have called since this was last written down. A call costs no write.
#[derive(Default)]
pub struct Callers(Mutex<HashSet<AgentId>>);

impl Control {
    pub fn note_call_of(&self, agent: &AgentId) {
        self.callers.0.lock().insert(agent.clone());
    }

    /// Deletes the agents that have not called since `cutoff`, unless their job is open.
    pub async fn forget_agents_silent_since(&self, cutoff: Timestamp) -> Result<()> {
        let callers = std::mem::take(&mut *self.callers.0.lock());
        for id in &callers {
            self.mark_seen(id).await?;
        }
        let mark_new = "UPDATE agents SET seen_at = $1
            WHERE id IN (SELECT id FROM agents WHERE seen_at IS NULL LIMIT $2) RETURNING 1";
        let mark_new = || query(mark_new).bind(Timestamp::now().as_millisecond()).bind(BATCH);
        while !self.store.write_one(mark_new()).await?.is_empty() {}
        loop {
            let silent = self.store.read().agents_silent_since(cutoff).await?;
            if silent.is_empty() {
                return Ok(());
            }
            let open_jobs = self.store.read().open_jobs().await?;
            for agent in silent {
                if open_jobs.iter().any(|job| agent.job.as_ref() == Some(&job.id)) {
                    self.mark_seen(&agent.id).await?;
                } else {
                    let delete = query("DELETE FROM agents WHERE id = $1 AND seen_at < $2");
                    let delete = delete.bind(agent.id.as_str()).bind(cutoff.as_millisecond());
                    self.store.write_one(delete).await?;
                }
            }
        }
    }

    /// One row at a time, so that no two replicas lock rows in opposite orders.
    async fn mark_seen(&self, agent: &AgentId) -> Result<()> {
        let update = query("UPDATE agents SET seen_at = $2 WHERE id = $1").bind(agent.as_str());
        self.store.write_one(update.bind(Timestamp::now().as_millisecond())).await.map(drop)
    }
}
