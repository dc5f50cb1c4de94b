//! Admitting agents, and handing each its job.

use std::collections::HashMap;
use std::time::Duration;

use axum::http::StatusCode;
use tokio::time::Instant;

use super::Control;
use super::queue::as_open;
use crate::dispatch::Admission;
use crate::protocol::{AgentId, Job, JobId, Phase, Secret};
use crate::server::failure::{Failure, Result};
use crate::server::notifier::{Topic, woken};
use crate::server::runs::Event;
use crate::server::signing::fingerprint;
use crate::server::store::{Agent, JobRecord, JobStage};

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

impl Control {
    fn is_pool_token(&self, credentials: &Credentials) -> bool {
        let pool_token = self.settings.pool_token.as_ref();
        pool_token.is_some_and(|token| fingerprint(token.expose()) == credentials.token)
    }

    /// Refuses a stranger before anything else of its request is read.
    pub async fn recognize(&self, credentials: &Credentials) -> Result<()> {
        let known = self.is_pool_token(credentials)
            || self.store.read().job_with_ticket(&credentials.token).await?.is_some();
        known.then_some(()).ok_or_else(bad_ticket)
    }

    pub async fn register(
        &self,
        credentials: Credentials,
        identity: Option<&Secret>,
    ) -> Result<AgentId> {
        let pooled = self.is_pool_token(&credentials);
        let ticketed = self.store.read().job_with_ticket(&credentials.token).await?;
        let unspent = |job: &JobRecord| matches!(job.stage, JobStage::Ticketed { .. });
        let admitted = ticketed.filter(unspent).and_then(as_open);
        if let Some(job) = &admitted {
            match self.fleet.admit(job, identity).await {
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
        let mut agent =
            Agent { id: AgentId::random(), token, instance, pooled, job: None, exited: false };
        if let Some(job) = admitted {
            let (mut change, mut job) = self.change_job(&job.id).await?;
            if unspent(&job) && job.ticket.as_ref() == Some(&agent.token) {
                job.stage = JobStage::Registered;
                job.deadline = Some(change.now + self.settings.deadlines.lease);
                agent.job = Some(job.id.clone());
                change.move_job(&job).await?;
                change.db.save_agent(&agent).await?;
                change.commit().await?;
                return Ok(agent.id);
            }
        }
        let mut db = self.store.write().await?;
        if let Some(instance) = &agent.instance
            && let Some(same) = db.agent_instance(&agent.token, instance).await?
        {
            return Ok(same.id);
        }
        if !pooled {
            return Err(bad_ticket());
        }
        db.save_agent(&agent).await?;
        db.commit().await?;
        Ok(agent.id)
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
        let detail = "no such agent is registered with this token; register first";
        agent.filter(genuine).ok_or_else(|| Failure::unauthorized(detail))
    }

    /// The agent's job, with URLs under `origin`. An agent of the pool waits up to `wait` for one.
    pub async fn claim(&self, agent: Agent, origin: &str, wait: Duration) -> Result<Option<Job>> {
        let deadline = Instant::now() + wait;
        let mut news = self.store.notifier().subscribe(Topic::Queue);
        loop {
            let agent = self.store.read().agent(&agent.id).await?.ok_or_else(bad_ticket)?;
            let own = match &agent.job {
                Some(job) => Some(self.store.read().job(job).await?),
                None => None,
            };
            // Only a process that proves to be the same one is told its job again. It gets no second
            // job either, or a delayed copy of its request would claim one that nobody runs.
            let is_known_process = agent.instance.is_some();
            let candidate = match own {
                _ if agent.exited => return Ok(None),
                Some(job) if job.stage == JobStage::Registered => Some(job.id),
                Some(job) if job.is_leased() && is_known_process => {
                    return self.describe(&job, origin).await.map(Some);
                }
                Some(job) if !agent.pooled && job.stage == JobStage::Revoked => {
                    return Err(super::lease::gone());
                }
                Some(job) if job.is_leased() || is_known_process || !agent.pooled => {
                    return Ok(None);
                }
                _ => self.next_waiting_job().await?,
            };
            match candidate {
                Some(job) => {
                    if let Some(job) = self.lease(&agent, &job).await? {
                        return self.describe(&job, origin).await.map(Some);
                    }
                }
                None if woken(&mut news, deadline).await => {}
                None => return Ok(None),
            }
        }
    }

    /// The oldest waiting job of the workspace that has the fewest agents.
    async fn next_waiting_job(&self) -> Result<Option<JobId>> {
        let jobs = self.store.read().open_jobs().await?;
        let (waiting, started): (Vec<_>, Vec<_>) =
            jobs.into_iter().partition(|job| job.stage == JobStage::Waiting);
        let mut agents = HashMap::new();
        for job in started {
            *agents.entry(job.workspace).or_insert(0) += 1;
        }
        Ok(waiting.into_iter().min_by_key(|job| agents.get(&job.workspace)).map(|job| job.id))
    }

    /// `None` if the job or the agent is no longer as it was seen.
    async fn lease(&self, seen: &Agent, job: &JobId) -> Result<Option<JobRecord>> {
        let (mut change, mut job) = self.change_job(job).await?;
        let mut agent = change.db.lock_agent(&seen.id).await?.ok_or_else(bad_ticket)?;
        let expected = if agent.pooled { JobStage::Waiting } else { JobStage::Registered };
        if job.stage != expected || agent.exited || agent.job != seen.job {
            return Ok(None);
        }
        let deadlines = &self.settings.deadlines;
        let mut run = change.db.run(&job.run).await?;
        let until = change.now + self.timeout_of(&run) + deadlines.timeout_grace;
        job.stage = JobStage::Claimed { until };
        job.deadline = Some(change.now + deadlines.lease);
        agent.job = Some(job.id.clone());
        if job.phase == Phase::Plan {
            run.progress.planned_on = change.workspace.current_state.clone();
            change.db.release(run.progress.snapshot.take());
            change.db.release(std::mem::take(&mut run.progress.exports).into_values());
        }
        change.db.save_agent(&agent).await?;
        change.move_job(&job).await?;
        change.fire(&mut run, Event::Claimed, None).await?;
        change.commit().await?;
        Ok(Some(job))
    }
}
