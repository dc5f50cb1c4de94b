//! Takes the files that an earlier agent has left on its node from a later agent of the same pool.

use bytes::Bytes;
use futures_util::Stream;
use serde_json::{Value, json};

use crate::protocol::{APPLY_UNDER_WAY, Phase, RescueTerms, RunId};
use crate::server::base::{Actor, AuditEntry, Context, Failure, Result};
use crate::server::change::Change;
use crate::server::features::agents::records::Agent;
use crate::server::features::{journals, states};
use crate::server::model::JobRecord;

/// Says whether the agent may deliver the run's files, and how much of the journal is stored.
pub async fn rescue_terms(context: &Context, agent: &Agent, run: &RunId) -> Result<RescueTerms> {
    let job = ended_apply(context, agent, run).await?;
    let journal_size = journals::service::received(&mut context.store.read(), &job).await?;
    Ok(RescueTerms { journal_size })
}

/// Sets the state aside, unless the workspace's history has it already.
pub async fn take_rescued_state(
    context: &Context,
    agent: &Agent,
    run: &RunId,
    bytes: impl Stream<Item = Result<Bytes>>,
) -> Result<()> {
    let job = ended_apply(context, agent, run).await?;
    states::service::keep_rescued_state(context, &job, actor(run), courier(agent), bytes).await
}

/// Adds what is new in a chunk of the rescued journal to the stored one.
pub async fn take_rescued_journal(
    context: &Context,
    agent: &Agent,
    run: &RunId,
    offset: u64,
    chunk: &[u8],
) -> Result<()> {
    let job = ended_apply(context, agent, run).await?;
    let mut change = Change::begin(context, &job.workspace).await?;
    let added = journals::service::append(&mut change, &job, offset, chunk).await?;
    if added > 0 {
        let details = json!({"bytes": added, "agent": courier(agent)});
        let entry = AuditEntry::new("journal.rescue", run, details);
        change.db.audit(actor(run), entry.in_workspace(&change.workspace.name)).await?;
    }
    change.commit().await.map(drop)
}

/// The run's apply job, if it has ended and was the job of this agent's pool.
async fn ended_apply(context: &Context, agent: &Agent, run: &RunId) -> Result<JobRecord> {
    // Another pool's run gets the same answer as one that does not exist.
    let unknown = || Failure::not_found("apply in this agent's pool");
    let or_unknown = |failure: Failure| if failure.is_refusal() { unknown() } else { failure };
    let mut db = context.store.read();
    let pool = match (&agent.pool, &agent.job) {
        _ if agent.exited => return Err(Failure::conflict("this agent has exited")),
        (Some(pool), _) => pool.clone(),
        (None, Some(own)) => db.job(own).await.map_err(or_unknown)?.pool,
        (None, None) => return Err(unknown()),
    };
    let run = db.run(run).await.map_err(or_unknown)?;
    let job = db.job(run.progress.job.as_ref().ok_or_else(unknown)?).await?;
    if job.phase != Phase::Apply || job.pool != pool {
        return Err(unknown());
    }
    if run.execution.own_backend {
        return Err(Failure::conflict(
            "the workspace keeps its own backend, so the server takes none of its states; push \
             the file there, as the run's error says, and then delete it",
        ));
    }
    if job.deadline.is_some() {
        let refusal = Failure::conflict("the apply has not ended; ask again later");
        return Err(Failure { code: Some(APPLY_UNDER_WAY), ..refusal });
    }
    Ok(job)
}

/// The files are the run's work, whoever brings them.
fn actor(run: &RunId) -> Actor {
    Actor { name: run.to_string(), ..Actor::default() }
}

/// The agent that brought a file, for the audit trail.
fn courier(agent: &Agent) -> Value {
    json!({"id": agent.id, "label": agent.label})
}
