//! Notes when each agent last called, so that those that are gone can be forgotten.

use std::collections::HashSet;

use jiff::Timestamp;
use parking_lot::Mutex;

use crate::protocol::AgentId;
use crate::server::base::{Context, Result};
use crate::server::features::agents::queries;

/// The agents that have called since the calls were last stored. This spares each call a write.
#[derive(Default)]
pub struct LastCalls(Mutex<HashSet<AgentId>>);

pub fn note_call_of(context: &Context, agent: &AgentId) {
    context.part::<LastCalls>().0.lock().insert(agent.clone());
}

/// Deletes the agents that have not called since `cutoff`, unless their job is open.
pub async fn forget_agents_silent_since(context: &Context, cutoff: Timestamp) -> Result<()> {
    let agents = std::mem::take(&mut *context.part::<LastCalls>().0.lock());
    for id in &agents {
        queries::mark_seen(&context.store, id).await?;
    }
    while queries::mark_new_agents_seen(&context.store).await? {}
    loop {
        let silent = queries::agents_silent_since(&mut context.store.read(), cutoff).await?;
        if silent.is_empty() {
            return Ok(());
        }
        let open_jobs = context.store.read().open_jobs().await?;
        for agent in silent {
            if open_jobs.iter().any(|job| agent.job.as_ref() == Some(&job.id)) {
                queries::mark_seen(&context.store, &agent.id).await?;
            } else {
                queries::delete_if_silent(&context.store, &agent.id, cutoff).await?;
            }
        }
    }
}
