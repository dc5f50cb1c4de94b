//! The dispatcher's view of one pool's jobs.

use async_trait::async_trait;
use tokio::sync::watch;

use super::fleet::has_room_in;
use crate::dispatch::{LaunchEvent, OpenJob, Queue, Stage};
use crate::problem::Result;
use crate::protocol::{JobId, Secret};
use crate::server::base::{Context, PoolId, Topic, fingerprint};
use crate::server::change::Change;
use crate::server::model::{Event, JobRecord, JobStage, TimelineEvent};

/// Returns `None` for a job that has ended.
pub fn as_open(job: JobRecord) -> Option<OpenJob> {
    let stage = match job.stage {
        JobStage::Waiting => Stage::Waiting,
        JobStage::Ticketed { since } => Stage::Ticketed(since),
        JobStage::Registered | JobStage::Claimed { .. } => Stage::Claimed,
        _ if job.is_exporting() => Stage::Claimed,
        JobStage::Reported | JobStage::Revoked => return None,
    };
    Some(OpenJob {
        id: job.id,
        run_id: job.run,
        phase: job.phase,
        workspace: job.workspace.to_string(),
        image: job.image,
        low_priority: job.low_priority,
        stage,
        ticket: job.ticket,
        child: job.child,
    })
}

pub struct PoolQueue {
    pub context: Context,
    pub pool: PoolId,
}

#[async_trait]
impl Queue for PoolQueue {
    async fn open_jobs(&self) -> Result<Vec<OpenJob>> {
        let jobs = self.context.store.read().open_jobs_in(&self.pool).await?;
        Ok(jobs.into_iter().filter_map(as_open).collect())
    }

    fn changes(&self) -> watch::Receiver<()> {
        self.context.store.notifier().subscribe(Topic::Queue)
    }

    async fn issue_ticket(&self, job: &JobId, cap: usize) -> Result<Option<(OpenJob, Secret)>> {
        let (mut change, mut job) = Change::of_job(&self.context, job).await?;
        if job.stage != JobStage::Waiting || !has_room_in(&mut change, &self.pool, cap).await? {
            return Ok(None);
        }
        let ticket = Secret::random();
        job.stage = JobStage::Ticketed { since: change.now };
        job.ticket = Some(fingerprint(ticket.expose()));
        job.deadline = job.deadline.min(Some(change.now + self.context.settings.ticket_lifetime()));
        change.move_job(&job).await?;
        change.commit().await?;
        Ok(as_open(job).map(|job| (job, ticket)))
    }

    async fn record_child(&self, seen: &OpenJob, child: &str) -> Result<()> {
        let (mut change, mut job) = Change::of_job(&self.context, &seen.id).await?;
        let same_ticket = job.ticket.is_some() && job.ticket == seen.ticket;
        if job.child.is_none() && same_ticket && job.deadline.is_some() {
            job.child = Some(child.to_owned());
            change
                .db
                .add_to_timeline(&job.run, TimelineEvent::Dispatched { child: child.into() })
                .await?;
            change.move_job(&job).await?;
            change.commit().await?;
        }
        Ok(())
    }

    async fn report(&self, seen: &OpenJob, event: LaunchEvent) -> Result<()> {
        use JobStage::*;
        let (mut change, mut job) = match event {
            LaunchEvent::ChildEnded(_) => Change::of_failing_job(&self.context, &seen.id).await?,
            _ => Change::of_job(&self.context, &seen.id).await?,
        };
        if job.ticket != seen.ticket {
            return Ok(());
        }
        let mut run = change.db.run(&job.run).await?;
        match (job.stage, event) {
            (Waiting | Ticketed { .. }, LaunchEvent::Delayed(reason)) => {
                if run.progress.delays.last() == Some(&reason) {
                    return Ok(());
                }
                change.tell_delay(&mut run, &reason).await?;
            }
            (Waiting | Ticketed { .. }, LaunchEvent::NotLaunched(problem)) => {
                let deadline = job.deadline.max(run.progress.start_by);
                job = JobRecord { stage: Waiting, ticket: None, child: None, deadline, ..job };
                change.move_job(&job).await?;
                change.tell_delay(&mut run, &problem.to_string()).await?;
            }
            (Waiting | Ticketed { .. }, LaunchEvent::Unlaunchable(problem)) => {
                change.fire_for(&job, Event::NeverStarted, &problem.to_string()).await?;
            }
            (Ticketed { .. } | Registered | Claimed { .. }, LaunchEvent::ChildEnded(problem)) => {
                let cause = problem.within("the agent was lost").to_string();
                change.fire_for(&job, Event::AgentLost, &cause).await?;
            }
            (_, LaunchEvent::ChildEnded(_)) if job.is_exporting() => {
                change.end_exports(job).await?
            }
            _ => return Ok(()),
        }
        change.commit().await?;
        Ok(())
    }
}
