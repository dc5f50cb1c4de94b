//! Takes the journal of an apply from the agent that runs it.

use crate::protocol::Phase;
use crate::server::base::{Context, Failure, Result};
use crate::server::change::Change;
use crate::server::features::agents::records::Agent;
use crate::server::features::journals;
use crate::server::model::JobStage;

/// Appends to the journal of the agent's own apply. This needs no lease: a journal only feeds a
/// proposal, and what a fenced agent has finished is just what recovery needs to know.
pub async fn append_own_journal(
    context: &Context,
    agent: &Agent,
    offset: u64,
    chunk: &[u8],
) -> Result<()> {
    let no_apply = || Failure::conflict("only the agent that has claimed an apply keeps a journal");
    let job = context.store.read().job(agent.job.as_ref().ok_or_else(no_apply)?).await?;
    if job.phase != Phase::Apply || job.stage == JobStage::Registered {
        return Err(no_apply());
    }
    // An agent whose ticket ran out before its claim has lost the apply to another job.
    let run = context.store.read().run(&job.run).await?;
    if run.progress.job.as_ref() != Some(&job.id) {
        return Err(no_apply());
    }
    if run.execution.own_backend {
        return Err(Failure::conflict("a workspace that keeps its own backend has no journal"));
    }
    if job.is_leased()
        && journals::service::append_under_lease(context, &job, offset, chunk).await?
    {
        return Ok(());
    }
    let (mut change, job) = Change::of_job(context, &job.id).await?;
    journals::service::append(&mut change, &job, offset, chunk).await?;
    change.commit().await.map(drop)
}
