//! Keeps as many agents on Nomad as another control plane's pool has runs.
//!
//! These agents hold the pool's token and take any of its jobs, so the scaler cannot know which of
//! them are busy. It therefore never stops a placed agent, which exits after its job or after
//! idling.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use tokio::time::Instant;

use super::checks::Requirements;
use super::condition::Condition;
use super::launcher::LaunchError;
use super::{AgentJob, Demand};
use crate::checks;
use crate::nomad::{ClientStatus, Dispatch, Job};
use crate::problem::{Problem, Result};

const LABEL: &str = "pool";
const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(120);

pub struct Scaler {
    job: AgentJob,
    demand: Demand,
    max_agents: usize,
    /// The children last seen alive, each with the reason last logged for its delay.
    followed: HashMap<String, Option<String>>,
    /// While agents fail, each round of launches waits twice as long as the one before.
    pause: Duration,
    paused_until: Instant,
}

impl Scaler {
    pub fn new(job: AgentJob, demand: Demand, max_agents: usize) -> Self {
        let (followed, paused_until) = (HashMap::new(), Instant::now());
        Self { job, demand, max_agents, followed, pause: FIRST_PAUSE, paused_until }
    }

    /// Returns only for a mistake in the settings, found before the first pass has succeeded.
    pub async fn run(mut self) -> Result<()> {
        let (mut has_succeeded, mut last_failure) = (false, None);
        loop {
            let failure = match self.pass(has_succeeded).await {
                Ok(()) => None,
                Err(LaunchError::Lasting(problem)) if !has_succeeded => return Err(problem),
                Err(error) => Some(Problem::from(error)),
            };
            match &failure {
                Some(problem) if failure != last_failure => tracing::warn!("{problem}"),
                None if !has_succeeded || last_failure.is_some() => {
                    tracing::info!(pool = self.demand.pool, job = self.job.id, "watching for runs");
                    has_succeeded = true;
                }
                _ => {}
            }
            last_failure = failure;
        }
    }

    async fn pass(&mut self, has_succeeded: bool) -> Result<(), LaunchError> {
        let wanted = self.demand.count(self.max_agents).await?;
        if !has_succeeded {
            self.job.check().await?;
            let requirements = Requirements { meta: Vec::new(), identity: None };
            checks::enforce(&self.job.examine(&requirements).await)
                .map_err(LaunchError::Lasting)?;
        }
        let children = self.job.nomad.live_children(&self.job.id).await?;
        self.follow(&children).await?;
        let surplus = children.len().saturating_sub(wanted);
        for child in children.iter().filter(|child| !child.is_placed()).take(surplus) {
            tracing::info!(child = child.id, "withdrawing an agent that nobody needs");
            self.job.nomad.stop(&child.id).await?;
        }
        if Instant::now() >= self.paused_until {
            for _ in children.len()..wanted {
                let request = Dispatch { id_prefix_template: LABEL, meta: BTreeMap::new() };
                let child = self.job.dispatch(&request).await?;
                tracing::info!(child, "launched an agent");
                self.followed.insert(child, None);
            }
        }
        Ok(())
    }

    /// Logs why a child is held up or has failed. The other control plane has no API to report that
    /// to.
    async fn follow(&mut self, children: &[Job]) -> Result<(), LaunchError> {
        let mut before = std::mem::take(&mut self.followed);
        for child in children {
            let mut logged = before.remove(&child.id).flatten();
            if !child.is_placed()
                && let Condition::Starting(Some(reason)) = self.job.inspect(&child.id).await?
                && logged.as_ref() != Some(&reason)
            {
                tracing::warn!(child = child.id, "{reason}");
                logged = Some(reason);
            }
            self.followed.insert(child.id.clone(), logged);
        }
        for child in before.into_keys() {
            let (allocations, _) = self.job.nomad.allocations(&child, 0).await?;
            match allocations.iter().find(|each| each.client_status == ClientStatus::Failed) {
                Some(failed) => {
                    let problem = self.job.explain_exit(failed).await;
                    tracing::warn!(child, "{problem}");
                    if Instant::now() >= self.paused_until {
                        self.paused_until = Instant::now() + self.pause;
                        self.pause = LONGEST_PAUSE.min(self.pause * 2);
                    }
                }
                None => self.pause = FIRST_PAUSE,
            }
        }
        Ok(())
    }
}
