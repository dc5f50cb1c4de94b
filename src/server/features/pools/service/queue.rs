//! The dispatcher's view of one pool's jobs.

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::watch;

use crate::dispatch::{News, OpenJob, Queue, Stage};
use crate::problem::Result;
use crate::protocol::{JobId, Secret};
use crate::server::base::{Control, PoolId, Topic, fingerprint};
use crate::server::model::{Event, Happening, JobRecord, JobStage};

/// `None` for a job that has ended.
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
    pub control: Arc<Control>,
    pub pool: PoolId,
}

#[async_trait]
impl Queue for PoolQueue {
    async fn open_jobs(&self) -> Result<Vec<OpenJob>> {
        let jobs = self.control.store.read().open_jobs_in(&self.pool).await?;
        Ok(jobs.into_iter().filter_map(as_open).collect())
    }

    fn changes(&self) -> watch::Receiver<()> {
        self.control.store.notifier().subscribe(Topic::Queue)
    }

    async fn issue_ticket(&self, job: &JobId, cap: usize) -> Result<Option<(OpenJob, Secret)>> {
        let (mut change, mut job) = self.control.change_job(job).await?;
        if job.stage != JobStage::Waiting || !change.has_room_in(&self.pool, cap).await? {
            return Ok(None);
        }
        let ticket = Secret::random();
        job.stage = JobStage::Ticketed { since: change.now };
        job.ticket = Some(fingerprint(ticket.expose()));
        job.deadline = job.deadline.min(Some(change.now + self.control.settings.ticket_lifetime()));
        change.move_job(&job).await?;
        change.commit().await?;
        Ok(as_open(job).map(|job| (job, ticket)))
    }

    async fn record_child(&self, seen: &OpenJob, child: &str) -> Result<()> {
        let (mut change, mut job) = self.control.change_job(&seen.id).await?;
        let same_ticket = job.ticket.is_some() && job.ticket == seen.ticket;
        if job.child.is_none() && same_ticket && job.deadline.is_some() {
            job.child = Some(child.to_owned());
            change.db.add_moment(&job.run, Happening::Dispatched { child: child.into() }).await?;
            change.move_job(&job).await?;
            change.commit().await?;
        }
        Ok(())
    }

    async fn report(&self, seen: &OpenJob, news: News) -> Result<()> {
        use JobStage::*;
        let (mut change, mut job) = self.control.change_job(&seen.id).await?;
        if job.ticket != seen.ticket {
            return Ok(());
        }
        let mut run = change.db.run(&job.run).await?;
        match (job.stage, news) {
            (Waiting | Ticketed { .. }, News::Delayed(reason)) => {
                if run.progress.delays.last() == Some(&reason) {
                    return Ok(());
                }
                change.tell_delay(&mut run, &reason).await?;
            }
            (Waiting | Ticketed { .. }, News::NotLaunched(problem)) => {
                let deadline = job.deadline.max(run.progress.start_by);
                job = JobRecord { stage: Waiting, ticket: None, child: None, deadline, ..job };
                change.move_job(&job).await?;
                change.tell_delay(&mut run, &problem.to_string()).await?;
            }
            (Waiting | Ticketed { .. }, News::Unlaunchable(problem)) => {
                change.fire_for(&job, Event::NeverStarted, &problem.to_string()).await?;
            }
            (Ticketed { .. } | Registered | Claimed { .. }, News::ChildEnded(problem)) => {
                let cause = problem.within("the agent was lost").to_string();
                change.fire_for(&job, Event::AgentLost, &cause).await?;
            }
            (_, News::ChildEnded(_)) if job.is_exporting() => change.end_exports(job).await?,
            _ => return Ok(()),
        }
        change.commit().await?;
        Ok(())
    }
}
