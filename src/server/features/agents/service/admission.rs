//! Admits agents, and hands each its job.

use std::time::Duration;

use tokio::time::Instant;

use super::describe::{Leased, describe_job};
use super::job_matching::await_offer;
use super::last_calls::note_call_of;
use crate::dispatch::Admission;
use crate::protocol::{AgentId, ExtensionOffer, Job, JobId, JobStatus, Phase};
use crate::server::base::{Context, Failure, FailureKind, PoolId, Result, Topic, fingerprint};
use crate::server::change::Change;
use crate::server::features::agents::queries;
use crate::server::features::agents::records::Agent;
use crate::server::features::{network, policies, pools};
use crate::server::model::{
    AgentLabel, Event, JobRecord, JobStage, TimelineEvent, TokenOwner, lease_gone,
};

const IGNORES_NETWORK_RULES: &str = "the run has network rules, which its agent does not know, so \
                                     nothing was run\nhint: upgrade the pool's agents";

/// Fingerprints of the secrets that an agent presents with every call.
pub struct Credentials {
    pub token: String,
    pub instance: Option<String>,
}

/// Refuses an unknown token before the rest of the request is read. A process that has its one job
/// may finish it although its token has ended, or each rotation would cut applies short.
pub async fn recognize(
    context: &Context,
    Credentials { token, instance }: &Credentials,
) -> Result<()> {
    let mut db = context.store.read();
    if is_default_pools_own(context, token)
        || queries::job_with_ticket(&mut db, token).await?.is_some()
        || pool_of_token(context, token).await?.is_some()
    {
        return Ok(());
    }
    let agent =
        queries::agent_instance(&mut db, token, instance.as_ref().ok_or_else(bad_ticket)?).await?;
    let is_at_work = |agent: Agent| agent.pool.is_some() && agent.job.is_some() && !agent.exited;
    agent.is_some_and(is_at_work).then_some(()).ok_or_else(bad_ticket)
}

/// Registers an agent that has a ticket or a pool's token. A process that repeats the call gets the
/// same id.
pub async fn register(
    context: &Context,
    credentials: Credentials,
    offer: Option<&ExtensionOffer>,
    label: AgentLabel,
) -> Result<AgentId> {
    let identity = offer.and_then(|offer| offer.workload_identity.as_ref());
    let pool = pool_of_token(context, &credentials.token).await?;
    let ticketed = match pool {
        Some(_) => None,
        None => queries::job_with_ticket(&mut context.store.read(), &credentials.token).await?,
    };
    let unspent = |job: &JobRecord| matches!(job.stage, JobStage::Ticketed { .. });
    let admitted = ticketed
        .filter(unspent)
        .and_then(|job| Some((job.pool.clone(), pools::service::as_open(job)?)));
    if let Some((pool, job)) = &admitted {
        match pools::service::fleet_of(context, pool).await?.admit(job, identity).await {
            Admission::Granted => {}
            Admission::Denied(problem) => {
                tracing::warn!(job = %job.id, "refused an agent: {problem}");
                return Err(Failure::forbidden(problem.to_string()));
            }
            Admission::Undecided(problem) => {
                return Err(Failure::new(FailureKind::Unavailable, problem.to_string()));
            }
        }
    }
    let Credentials { token, instance } = credentials;
    let mut agent = Agent {
        id: AgentId::random(),
        token,
        instance,
        pool,
        job: None,
        exited: false,
        label,
        network_rules: offer.is_some_and(|offer| offer.network_rules),
        redacts_plans: offer.is_some_and(|offer| offer.redacts_plans),
        terragrunt: offer.is_some_and(|offer| offer.terragrunt),
        judges_plans: offer.is_some_and(|offer| offer.judges_plans),
    };
    if let Some((_, job)) = admitted {
        let (mut change, mut job) = Change::of_job(context, &job.id).await?;
        if unspent(&job) && job.ticket.as_ref() == Some(&agent.token) {
            job.stage = JobStage::Registered;
            job.deadline = Some(change.now + context.settings.deadlines.lease);
            agent.job = Some(job.id.clone());
            change.move_job(&job).await?;
            queries::add_agent(&mut change.db, &agent)
                .await?
                .then_some(())
                .ok_or_else(bad_ticket)?;
            change.commit().await?;
            return Ok(agent.id);
        }
    }
    if agent.pool.is_some() {
        let mut db = context.store.write().await?;
        if queries::add_agent(&mut db, &agent).await? {
            return db.commit().await.map(|()| agent.id);
        }
    }
    let instance = agent.instance.ok_or_else(bad_ticket)?;
    let known = queries::agent_instance(&mut context.store.read(), &agent.token, &instance).await?;
    Ok(known.ok_or_else(bad_ticket)?.id)
}

/// Returns the agent `id`, if it registered with these credentials.
pub async fn authenticate_agent(
    context: &Context,
    credentials: &Credentials,
    id: Option<AgentId>,
) -> Result<Agent> {
    let agent = match id {
        Some(id) => queries::agent(&mut context.store.read(), &id).await?,
        None => None,
    };
    let genuine =
        |agent: &Agent| agent.token == credentials.token && agent.instance == credentials.instance;
    let agent = agent.filter(genuine).ok_or_else(not_registered)?;
    note_call_of(context, &agent.id);
    Ok(agent)
}

/// Leases the agent its job, and describes it with URLs under `origin`. An agent of a pool waits up
/// to `wait` for a job of one of the `accepted` phases.
pub async fn claim(
    context: &Context,
    credentials: &Credentials,
    id: Option<AgentId>,
    accepted: &[Phase],
    origin: &str,
    wait: Duration,
) -> Result<Option<Job>> {
    let deadline = Instant::now() + wait;
    let id = id.ok_or_else(not_registered)?;
    let mut wake_ups = context.store.notifier().subscribe(Topic::Agent(id.clone()));
    loop {
        let agent = authenticate_agent(context, credentials, Some(id.clone())).await?;
        let own = match &agent.job {
            Some(job) => Some(context.store.read().job(job).await?),
            None => None,
        };
        // Only a process that proves to be the same one is told its job again. It gets no second
        // job either, or a delayed copy of its request would claim one that nobody runs.
        let is_known_process = agent.instance.is_some();
        let leased = match own {
            _ if agent.exited => return Ok(None),
            Some(job) if job.stage == JobStage::Registered => {
                grant_lease(context, &agent, &job.id).await?
            }
            Some(job) if job.is_leased() && is_known_process => {
                let mut db = context.store.read();
                let (run, workspace) =
                    (db.run(&job.run).await?, db.workspace(&job.workspace).await?);
                Some(Leased { job, run, workspace })
            }
            Some(job) if agent.pool.is_none() && job.stage == JobStage::Revoked => {
                return Err(lease_gone());
            }
            Some(job) if job.is_leased() || is_known_process || agent.pool.is_none() => {
                return Ok(None);
            }
            _ => {
                let pool = agent.pool.as_ref().ok_or_else(bad_ticket)?;
                let mut offer = tokio::select! {
                    offer = await_offer(context, pool, accepted, deadline) => offer?,
                    // A copy of this request has got a job, or the agent has left.
                    Ok(()) = wake_ups.changed() => continue,
                };
                // The token may have ended while the request was held.
                pool_of_token(context, &agent.token).await?.ok_or_else(bad_ticket)?;
                let Some(offer) = &mut offer else { return Ok(None) };
                let leased = grant_lease(context, &agent, &offer.job).await?;
                offer.is_taken = leased.is_some();
                leased
            }
        };
        if let Some(leased) = leased {
            // Rules may have been set since the lease was granted.
            let job = describe_job(context, leased, origin).await?;
            return Ok((agent.network_rules || job.network.is_empty()).then_some(job));
        }
    }
}

/// Leases the job to the agent. Returns `None` if either has changed since it was read, or the pool
/// is full. So it does after failing a job that the agent would run without its network rules.
async fn grant_lease(context: &Context, seen: &Agent, job: &JobId) -> Result<Option<Leased>> {
    let (mut change, mut job) = Change::of_job(context, job).await?;
    let mut agent = queries::lock_agent(&mut change.db, &seen.id).await?.ok_or_else(bad_ticket)?;
    let expected = if agent.pool.is_some() { JobStage::Waiting } else { JobStage::Registered };
    if job.stage != expected || agent.exited || agent.job != seen.job {
        return Ok(None);
    }
    if job.stage == JobStage::Waiting
        && let Some(cap) =
            pools::service::find_pool(context, &mut change.db, &job.pool).await?.settings.cap()
        && !pools::service::has_room_in(&mut change, &job.pool, cap).await?
    {
        return Ok(None);
    }
    let deadlines = &context.settings.deadlines;
    let mut run = change.db.run(&job.run).await?;
    if run.execution.wrapper.is_some() && !agent.terragrunt {
        let refusal = "the workspace's wrapper is Terragrunt, which its agent does not know, so nothing \
                       was run\nhint: upgrade the pool's agents";
        change.fire(&mut run, Event::NeverStarted, Some(refusal)).await?;
        return change.commit().await.map(|_| None);
    }
    if job.phase == Phase::Plan
        && let Some(refusal) =
            policies::service::assign_policies(&mut change, &mut run, agent.judges_plans).await?
    {
        change.fire(&mut run, Event::NeverStarted, Some(&refusal)).await?;
        return change.commit().await.map(|_| None);
    }
    let until = change.now + context.job_timeout(run.execution.timeout) + deadlines.timeout_grace;
    job.stage = JobStage::Claimed { until };
    // Add 10 % to the lease, so that the first heartbeat need not renew it.
    job.deadline = Some(change.now + deadlines.lease + deadlines.lease / 10);
    agent.job = Some(job.id.clone());
    if job.phase == Phase::Plan {
        run.progress.planned_on = change.workspace.current_state.clone();
        change.db.release(run.progress.snapshot.take());
        change.db.release(std::mem::take(&mut run.progress.exports).into_values());
        (run.progress.engine, run.progress.destroys) = (None, None);
        run.progress.expected_exports =
            Some(run.exports_from(agent.instance.is_none(), agent.redacts_plans));
    }
    queries::save_agent(&mut change.db, &agent).await?;
    change.db.announce(Topic::Agent(agent.id.clone()));
    change.move_job(&job).await?;
    change.db.add_to_timeline(&run.id, TimelineEvent::Claimed { agent: agent.label }).await?;
    change.fire(&mut run, Event::Claimed, None).await?;
    if !agent.network_rules {
        let levels =
            network::service::levels_in(context, &mut change.db, &change.workspace, &job.pool);
        if !levels.await?.of(job.phase).is_empty() {
            let failed = Event::Reported {
                status: JobStatus::Errored,
                has_changes: false,
                state_incomplete: false,
            };
            change.fire(&mut run, failed, Some(IGNORES_NETWORK_RULES)).await?;
            return change.commit().await.map(|_| None);
        }
    }
    Ok(Some(Leased { job, run, workspace: change.commit().await? }))
}

/// The pool to which the token with this fingerprint admits agents, while it is good.
async fn pool_of_token(context: &Context, token: &str) -> Result<Option<PoolId>> {
    if is_default_pools_own(context, token) {
        return Ok(Some(PoolId::default()));
    }
    let stored = context.store.read().token_with(token).await?;
    Ok(match stored.filter(|token| !token.has_expired()).map(|token| token.owner) {
        Some(TokenOwner::Pool(pool)) => Some(pool),
        _ => None,
    })
}

fn is_default_pools_own(context: &Context, token: &str) -> bool {
    context.settings.pool_token.iter().any(|own| fingerprint(own.expose()) == token)
}

fn bad_ticket() -> Failure {
    Failure::unauthorized(
        "this token is unknown, has expired or was already used; a ticket admits one agent, once",
    )
}

fn not_registered() -> Failure {
    Failure::unauthorized("no such agent is registered with this token; register first")
}
