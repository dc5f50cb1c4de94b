//! Compares the jobs that are open with the children that run, and acts on the difference.
//!
//! Each pass starts from what the queue and the launcher say. Losing what is remembered between
//! passes only repeats some work or restarts a wait, so the process can be killed at any line.

#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use humantime::format_duration;
use jiff::Timestamp;
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::condition::Condition;
use super::fairness::{self, TurnOrder};
use super::launcher::{Child, LaunchError};
use super::{LaunchEvent, Launcher, OpenJob, Queue, Stage};
use crate::problem::{Problem, Result};
use crate::protocol::JobId;

/// A ticket with no child on record after this long was issued by a dispatcher that died.
const RECORD_GRACE: Duration = Duration::from_secs(30);
/// The shorter `RECORD_GRACE` of a ticket that is older than this dispatcher, and so was most
/// likely issued by its predecessor.
const INHERITED_GRACE: Duration = Duration::from_secs(5);
/// An agent whose job has ended gets this long to tidy up and exit by itself.
const EXIT_GRACE: Duration = Duration::from_secs(10);
const RETRY_DELAY: Duration = Duration::from_secs(1);
/// Events start the passes. A pass at this interval only limits the delay when an event is lost.
const RESYNC: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub max_agents: usize,
    /// The name under which an operator changes `max_agents`.
    pub cap_setting: &'static str,
    /// How long a job may wait for an agent that should be on its way.
    pub start_timeout: Duration,
}

pub(super) struct Reconciler<'a> {
    queue: &'a dyn Queue,
    launcher: Arc<dyn Launcher>,
    limits: Limits,
    turn_order: TurnOrder,
    /// The last reason given for each job's delay.
    reported_delays: HashMap<JobId, String>,
    /// Since when launcher errors have kept each job from starting.
    failing_since: HashMap<JobId, Instant>,
    /// Children that nobody needs, each with the task that will stop it.
    stopping: HashMap<String, AbortOnDropHandle<()>>,
    started: Instant,
    next_pass: Instant,
}

impl<'a> Reconciler<'a> {
    pub fn new(queue: &'a dyn Queue, launcher: Arc<dyn Launcher>, limits: Limits) -> Self {
        Self {
            queue,
            launcher,
            limits,
            turn_order: TurnOrder::new(),
            reported_delays: HashMap::new(),
            failing_since: HashMap::new(),
            stopping: HashMap::new(),
            started: Instant::now(),
            next_pass: Instant::now(),
        }
    }

    pub async fn run(mut self, children_changed: &Notify) {
        let mut queue_changes = self.queue.changes();
        let mut last_failure = None;
        loop {
            queue_changes.mark_unchanged();
            self.next_pass = Instant::now() + RESYNC;
            let failure = self.pass().await.err();
            if let Some(problem) = &failure {
                if failure != last_failure {
                    tracing::warn!("{problem}");
                }
                // A failed launch changes the queue. Waiting for changes here would retry it in a
                // tight loop.
                tokio::time::sleep(RETRY_DELAY).await;
            } else {
                tokio::select! {
                    Ok(()) = queue_changes.changed() => {}
                    () = children_changed.notified() => {}
                    () = tokio::time::sleep_until(self.next_pass) => {}
                }
            }
            last_failure = failure;
        }
    }

    async fn pass(&mut self) -> Result<()> {
        // Children are listed before jobs. In the other order, a child launched in between would
        // seem to have no job, and be stopped.
        let children = self.launcher.children().await;
        let jobs = self.queue.open_jobs().await?;
        let open: HashSet<_> = jobs.iter().map(|job| &job.id).collect();
        self.reported_delays.retain(|job, _| open.contains(job));
        self.failing_since.retain(|job, _| open.contains(job));
        let children = match children {
            Ok(children) => children,
            Err(error) => {
                // A lasting error does not fail a job whose child is already launched, since the
                // child can still claim it.
                let lasting = matches!(error, LaunchError::Lasting(_));
                let affected = |job: &&OpenJob| match job.stage {
                    Stage::Waiting => true,
                    Stage::Ticketed(_) => !lasting || job.child.is_none(),
                    Stage::Claimed => false,
                };
                for job in jobs.iter().filter(affected) {
                    self.handle_error(job, &error).await?;
                }
                return Err(error.into());
            }
        };
        self.stop_unneeded(&jobs, &children);
        // An error with one job does not hold up the others.
        let mut outcome = self.start_waiting(&jobs).await;
        for job in &jobs {
            outcome = outcome.and(match job.stage {
                Stage::Waiting => Ok(()),
                Stage::Ticketed(since) => self.follow_start(job, since).await,
                Stage::Claimed => self.follow_work(job, &children).await,
            });
        }
        outcome
    }

    async fn start_waiting(&mut self, jobs: &[OpenJob]) -> Result<()> {
        let Limits { max_agents: cap, cap_setting, .. } = self.limits;
        let (chosen, turn_order) = fairness::choose(jobs, cap, &self.turn_order);
        self.turn_order = turn_order;
        let mut outcome = Ok(());
        for job in &chosen {
            outcome = outcome.and(self.start(job).await);
        }
        for job in jobs.iter().filter(|job| job.stage == Stage::Waiting) {
            if !chosen.iter().any(|started| started.id == job.id) {
                let reason = format!("the pool is at its cap ({cap_setting} is {cap})");
                self.failing_since.remove(&job.id);
                self.report_delay(job, reason).await?;
            }
        }
        outcome
    }

    async fn start(&mut self, job: &OpenJob) -> Result<()> {
        let issued = self.queue.issue_ticket(&job.id, self.limits.max_agents).await?;
        let Some((job, ticket)) = &issued else { return Ok(()) };
        match self.launcher.launch(job, ticket).await {
            Ok(child) => {
                tracing::info!(run = %job.run_id, job = %job.id, child, "launched an agent");
                self.failing_since.remove(&job.id);
                self.queue.record_child(job, &child).await
            }
            Err(error) => {
                self.handle_error(job, &error).await?;
                if let LaunchError::Passing(problem) = &error {
                    self.queue.report(job, LaunchEvent::NotLaunched(problem.clone())).await?;
                }
                Err(error.into())
            }
        }
    }

    async fn follow_start(&mut self, job: &OpenJob, since: Timestamp) -> Result<()> {
        let waited = Duration::try_from(Timestamp::now().duration_since(since)).unwrap_or_default();
        let Some(child) = &job.child else {
            // A child may exist, but nothing shows that it holds this ticket and not an older one.
            let inherited = waited > self.started.elapsed();
            if self.has_timed_out(if inherited { INHERITED_GRACE } else { RECORD_GRACE }, waited) {
                let problem = Problem::new("the dispatcher was interrupted while it launched");
                self.queue.report(job, LaunchEvent::NotLaunched(problem)).await?;
            }
            return Ok(());
        };
        let reason = match self.launcher.inspect(child).await {
            Ok(Condition::Ended(problem) | Condition::Vanished(problem)) => {
                return self.queue.report(job, LaunchEvent::ChildEnded(problem)).await;
            }
            Ok(Condition::Starting(reason)) => reason,
            Ok(Condition::Running) => None,
            Err(error) => {
                self.handle_error(job, &error).await?;
                return Err(error.into());
            }
        };
        if self.has_timed_out(self.limits.start_timeout, waited) {
            let cause = reason.unwrap_or_else(|| format!("`{child}` never asked for its job"));
            return self.give_up(job, Problem::new(cause)).await;
        }
        match reason {
            Some(reason) => self.report_delay(job, reason).await,
            None => Ok(()),
        }
    }

    /// Reports a claimed job whose child has certainly ended. A child that is only out of sight is
    /// left to the expiry of the job's lease.
    async fn follow_work(&self, job: &OpenJob, children: &[Child]) -> Result<()> {
        let own: Vec<_> = children.iter().filter(|child| child.job == job.id).collect();
        match (&job.child, own.as_slice()) {
            (None, [only]) => self.queue.record_child(job, &only.name).await,
            (None, _) => Ok(()),
            (Some(name), own) if own.iter().any(|child| child.name == *name && child.placed) => {
                Ok(())
            }
            (Some(name), _) => match self.launcher.inspect(name).await? {
                Condition::Ended(why) => self.queue.report(job, LaunchEvent::ChildEnded(why)).await,
                _ => Ok(()),
            },
        }
    }

    fn stop_unneeded(&mut self, jobs: &[OpenJob], children: &[Child]) {
        let jobs: HashMap<_, _> = jobs.iter().map(|job| (&job.id, job)).collect();
        let needed = |child: &Child| {
            jobs.get(&child.job).is_some_and(|job| {
                job.stage != Stage::Waiting && job.child.as_ref().is_none_or(|c| *c == child.name)
            })
        };
        let mut stopping = std::mem::take(&mut self.stopping);
        for child in children.iter().filter(|child| !needed(child)) {
            let task = stopping.remove(&child.name).filter(|task| !task.is_finished());
            let task = task.unwrap_or_else(|| self.stop_soon(child));
            self.stopping.insert(child.name.clone(), task);
        }
    }

    fn stop_soon(&self, child: &Child) -> AbortOnDropHandle<()> {
        let (launcher, Child { name, placed, .. }) = (self.launcher.clone(), child.clone());
        AbortOnDropHandle::new(tokio::spawn(async move {
            if placed {
                tokio::time::sleep(EXIT_GRACE).await;
            }
            tracing::info!(child = name, "stopping an agent that nobody needs");
            if let Err(error) = launcher.stop(&name).await {
                tracing::warn!(child = name, "{}", Problem::from(error));
            }
        }))
    }

    /// Shows the user a passing error. Fails the run for a lasting error, or once the start timeout
    /// is over.
    async fn handle_error(&mut self, job: &OpenJob, error: &LaunchError) -> Result<()> {
        let since = *self.failing_since.entry(job.id.clone()).or_insert_with(Instant::now);
        match error.clone() {
            LaunchError::Lasting(problem) => {
                self.queue.report(job, LaunchEvent::Unlaunchable(problem)).await
            }
            LaunchError::Passing(problem) if since.elapsed() >= self.limits.start_timeout => {
                self.give_up(job, problem).await
            }
            LaunchError::Passing(problem) => self.report_delay(job, problem.to_string()).await,
        }
    }

    async fn give_up(&self, job: &OpenJob, cause: Problem) -> Result<()> {
        let limit = format_duration(self.limits.start_timeout);
        let problem = cause
            .within(format_args!("no agent started within {limit}"))
            .hint("remove the cause, or raise OUTRIDER_START_TIMEOUT, and start the run again");
        self.queue.report(job, LaunchEvent::Unlaunchable(problem)).await
    }

    async fn report_delay(&mut self, job: &OpenJob, reason: String) -> Result<()> {
        if self.reported_delays.get(&job.id) != Some(&reason) {
            self.queue.report(job, LaunchEvent::Delayed(reason.clone())).await?;
            self.reported_delays.insert(job.id.clone(), reason);
        }
        Ok(())
    }

    /// Whether `waited` has reached `limit`. If it has not, this schedules a pass for when it will.
    fn has_timed_out(&mut self, limit: Duration, waited: Duration) -> bool {
        let left = limit.saturating_sub(waited);
        if !left.is_zero() {
            self.next_pass = self.next_pass.min(Instant::now() + left.min(RESYNC));
        }
        left.is_zero()
    }
}
