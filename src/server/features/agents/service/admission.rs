//! Admitting agents, and handing each its job.

use std::time::Duration;

use axum::http::StatusCode;
use tokio::time::Instant;

use super::describe::Leased;
use crate::dispatch::Admission;
use crate::protocol::{AgentId, Job, JobId, Phase, Secret};
use crate::server::base::{Control, Failure, PoolId, Result, Topic, fingerprint};
use crate::server::features::agents::records::Agent;
use crate::server::features::pools::service::as_open;
use crate::server::model::{
    AgentLabel, Event, Happening, JobRecord, JobStage, TokenOwner, lease_gone,
};

/// Fingerprints of what an agent presents with every control call.
pub struct Credentials {
    pub token: String,
    pub instance: Option<String>,
}

fn bad_ticket() -> Failure {
    Failure::unauthorized(
        "this token is unknown, has expired or was already used; a ticket admits one agent, once",
    )
}

fn not_registered() -> Failure {
    Failure::unauthorized("no such agent is registered with this token; register first")
}

impl Control {
    fn is_default_pools_own(&self, token: &str) -> bool {
        self.settings.pool_token.iter().any(|own| fingerprint(own.expose()) == token)
    }

    /// The pool to which the token with this fingerprint admits agents, while it is good.
    async fn pool_of_token(&self, token: &str) -> Result<Option<PoolId>> {
        if self.is_default_pools_own(token) {
            return Ok(Some(PoolId::default()));
        }
        let stored = self.store.read().token_with(token).await?;
        Ok(match stored.filter(|token| !token.has_expired()).map(|token| token.owner) {
            Some(TokenOwner::Pool(pool)) => Some(pool),
            _ => None,
        })
    }

    /// Refuses a stranger before anything else of its request is read. A process that has its one
    /// job may finish it although its token has ended, or each rotation would cut applies short.
    pub async fn recognize(&self, Credentials { token, instance }: &Credentials) -> Result<()> {
        let mut db = self.store.read();
        if self.is_default_pools_own(token)
            || db.job_with_ticket(token).await?.is_some()
            || self.pool_of_token(token).await?.is_some()
        {
            return Ok(());
        }
        let agent = db.agent_instance(token, instance.as_ref().ok_or_else(bad_ticket)?).await?;
        let is_at_work =
            |agent: Agent| agent.pool.is_some() && agent.job.is_some() && !agent.exited;
        agent.is_some_and(is_at_work).then_some(()).ok_or_else(bad_ticket)
    }

    pub async fn register(
        &self,
        credentials: Credentials,
        identity: Option<&Secret>,
        label: AgentLabel,
        redacts_plans: bool,
    ) -> Result<AgentId> {
        let pool = self.pool_of_token(&credentials.token).await?;
        let ticketed = match pool {
            Some(_) => None,
            None => self.store.read().job_with_ticket(&credentials.token).await?,
        };
        let unspent = |job: &JobRecord| matches!(job.stage, JobStage::Ticketed { .. });
        let admitted =
            ticketed.filter(unspent).and_then(|job| Some((job.pool.clone(), as_open(job)?)));
        if let Some((pool, job)) = &admitted {
            match self.fleet_of(pool).await?.admit(job, identity).await {
                Admission::Granted => {}
                Admission::Denied(problem) => {
                    tracing::warn!(job = %job.id, "refused an agent: {problem}");
                    return Err(Failure::forbidden(problem.to_string()));
                }
                Admission::Undecided(problem) => {
                    return Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, problem.to_string()));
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
            redacts_plans,
        };
        if let Some((_, job)) = admitted {
            let (mut change, mut job) = self.change_job(&job.id).await?;
            if unspent(&job) && job.ticket.as_ref() == Some(&agent.token) {
                job.stage = JobStage::Registered;
                job.deadline = Some(change.now + self.settings.deadlines.lease);
                agent.job = Some(job.id.clone());
                change.move_job(&job).await?;
                change.db.add_agent(&agent).await?.then_some(()).ok_or_else(bad_ticket)?;
                change.commit().await?;
                return Ok(agent.id);
            }
        }
        if agent.pool.is_some() {
            let mut db = self.store.write().await?;
            if db.add_agent(&agent).await? {
                return db.commit().await.map(|()| agent.id);
            }
        }
        let instance = agent.instance.ok_or_else(bad_ticket)?;
        let known = self.store.read().agent_instance(&agent.token, &instance).await?;
        Ok(known.ok_or_else(bad_ticket)?.id)
    }

    pub async fn authenticate(
        &self,
        credentials: &Credentials,
        id: Option<AgentId>,
    ) -> Result<Agent> {
        let agent = match id {
            Some(id) => self.store.read().agent(&id).await?,
            None => None,
        };
        let genuine = |agent: &Agent| {
            agent.token == credentials.token && agent.instance == credentials.instance
        };
        let agent = agent.filter(genuine).ok_or_else(not_registered)?;
        self.note_call_of(&agent.id);
        Ok(agent)
    }

    /// The agent's job, with URLs under `origin`. An agent of a pool waits up to `wait` for one of
    /// the `accepted` phases.
    pub async fn claim(
        &self,
        credentials: &Credentials,
        id: Option<AgentId>,
        accepted: &[Phase],
        origin: &str,
        wait: Duration,
    ) -> Result<Option<Job>> {
        let deadline = Instant::now() + wait;
        let id = id.ok_or_else(not_registered)?;
        let mut own_news = self.store.notifier().subscribe(Topic::Agent(id.clone()));
        loop {
            let agent = self.authenticate(credentials, Some(id.clone())).await?;
            let own = match &agent.job {
                Some(job) => Some(self.store.read().job(job).await?),
                None => None,
            };
            // Only a process that proves to be the same one is told its job again. It gets no second
            // job either, or a delayed copy of its request would claim one that nobody runs.
            let is_known_process = agent.instance.is_some();
            let leased = match own {
                _ if agent.exited => return Ok(None),
                Some(job) if job.stage == JobStage::Registered => {
                    self.lease(&agent, &job.id).await?
                }
                Some(job) if job.is_leased() && is_known_process => {
                    let mut db = self.store.read();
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
                        offer = self.await_offer(pool, accepted, deadline) => offer?,
                        // A copy of this request has got a job, or the agent has left.
                        Ok(()) = own_news.changed() => continue,
                    };
                    // The token may have ended while the request was held.
                    self.pool_of_token(&agent.token).await?.ok_or_else(bad_ticket)?;
                    let Some(offer) = &mut offer else { return Ok(None) };
                    let leased = self.lease(&agent, &offer.job).await?;
                    offer.is_taken = leased.is_some();
                    leased
                }
            };
            if let Some(leased) = leased {
                return self.describe(leased, origin).await.map(Some);
            }
        }
    }

    /// `None` if the job or the agent is no longer as it was seen.
    async fn lease(&self, seen: &Agent, job: &JobId) -> Result<Option<Leased>> {
        let (mut change, mut job) = self.change_job(job).await?;
        let mut agent = change.db.lock_agent(&seen.id).await?.ok_or_else(bad_ticket)?;
        let expected = if agent.pool.is_some() { JobStage::Waiting } else { JobStage::Registered };
        if job.stage != expected || agent.exited || agent.job != seen.job {
            return Ok(None);
        }
        if job.stage == JobStage::Waiting
            && let Some(cap) = self.pool(&mut change.db, &job.pool).await?.settings.cap()
            && !change.has_room_in(&job.pool, cap).await?
        {
            return Ok(None);
        }
        let deadlines = &self.settings.deadlines;
        let mut run = change.db.run(&job.run).await?;
        let until = change.now + self.timeout_of(&run) + deadlines.timeout_grace;
        job.stage = JobStage::Claimed { until };
        // Add 10 % to the lease, so that the first heartbeat need not renew it.
        job.deadline = Some(change.now + deadlines.lease + deadlines.lease / 10);
        agent.job = Some(job.id.clone());
        if job.phase == Phase::Plan {
            run.progress.planned_on = change.workspace.current_state.clone();
            change.db.release(run.progress.snapshot.take());
            change.db.release(std::mem::take(&mut run.progress.exports).into_values());
            run.progress.engine = None;
            run.progress.expected_exports = Some(run.exports_from(&agent));
        }
        change.db.save_agent(&agent).await?;
        change.db.announce(Topic::Agent(agent.id.clone()));
        change.move_job(&job).await?;
        change.db.add_moment(&run.id, Happening::Claimed { agent: agent.label }).await?;
        change.fire(&mut run, Event::Claimed, None).await?;
        Ok(Some(Leased { job, run, workspace: change.commit().await? }))
    }
}
