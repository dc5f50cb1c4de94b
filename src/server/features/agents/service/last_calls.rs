//! Notes when each agent last called, to list those that are present and forget those that are gone.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;

use crate::protocol::{AgentId, RunId};
use crate::server::base::{Context, Failure, PoolId, Result};
use crate::server::features::agents::queries;
use crate::server::features::agents::records::Agent;
use crate::server::features::pools;

const STORE_EVERY: Duration = Duration::from_secs(20);
/// An agent calls at least every 10 s.
const PRESENT_FOR: Duration = Duration::from_secs(60);

/// The agents that have called since the calls were last stored. This spares each call a write.
#[derive(Default)]
pub struct LastCalls(Mutex<HashSet<AgentId>>);

pub fn note_call_of(context: &Context, agent: &AgentId) {
    context.part::<LastCalls>().0.lock().insert(agent.clone());
}

pub async fn keep_storing_calls(context: &Context) {
    loop {
        tokio::time::sleep(STORE_EVERY).await;
        if let Err(failure) = store_calls(context).await {
            tracing::debug!("cannot note the agents' calls now: {failure}");
        }
    }
}

async fn store_calls(context: &Context) -> Result<()> {
    let agents = std::mem::take(&mut *context.part::<LastCalls>().0.lock());
    for id in &agents {
        queries::mark_seen(&context.store, id).await?;
    }
    Ok(())
}

/// An agent that has called lately, and has not left.
pub struct PresentAgent {
    pub id: AgentId,
    pub name: String,
    pub last_call: Timestamp,
    /// The run that it works on. An idle agent has none.
    pub run: Option<RunId>,
}

pub async fn agents_of(context: &Context, pool: &PoolId) -> Result<Vec<PresentAgent>> {
    pools::service::get_pool(context, pool).await?;
    let mut db = context.store.read();
    let jobs = db.open_jobs_in(pool).await?;
    let runs: HashMap<_, _> = jobs.iter().map(|job| (&job.id, &job.run)).collect();
    let present = |(agent, last_call): (Agent, Timestamp)| {
        let run = match &agent.job {
            Some(job) => Some((*runs.get(job)?).clone()),
            None => agent.pool.as_ref().filter(|own| *own == pool).map(|_| None)?,
        };
        (!agent.exited).then_some(PresentAgent {
            id: agent.id,
            name: agent.label.name,
            last_call,
            run,
        })
    };
    let recent = queries::agents_seen_since(&mut db, Timestamp::now() - PRESENT_FOR).await?;
    Ok(recent.into_iter().filter_map(present).collect())
}

pub async fn present_agent(context: &Context, id: &AgentId) -> Result<PresentAgent> {
    let (mut db, absent) = (context.store.read(), || Failure::not_found("agent"));
    let agent = queries::agent(&mut db, id).await?.ok_or_else(absent)?;
    let pool = match &agent.job {
        Some(job) => db.job(job).await?.pool,
        None => agent.pool.ok_or_else(absent)?,
    };
    agents_of(context, &pool).await?.into_iter().find(|agent| agent.id == *id).ok_or_else(absent)
}

/// Deletes the agents that have not called since `cutoff`, unless their job is open.
pub async fn forget_agents_silent_since(context: &Context, cutoff: Timestamp) -> Result<()> {
    store_calls(context).await?;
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
