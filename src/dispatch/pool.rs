//! The kinds of fleet: the server starts its agents, someone else does, or nobody can.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::Notify;

use super::reconciler::{Limits, Reconciler};
use super::{Admission, Condition, Fleet, LaunchEvent, Launcher, OpenJob, Queue, Stage};
use crate::checks::{self, Finding};
use crate::problem::{Problem, Result};
use crate::protocol::Secret;

/// In an unmanaged pool, how long a job waits for an agent before its user is told why.
const DELAY_NOTICE_AFTER: Duration = Duration::from_secs(3);

/// Starts a fresh agent for each job.
pub struct Pool {
    pub launcher: Arc<dyn Launcher>,
    pub limits: Limits,
}

#[async_trait]
impl Fleet for Pool {
    async fn serve(&self, queue: &dyn Queue) {
        let changed = Notify::new();
        let reconciler = Reconciler::new(queue, self.launcher.clone(), self.limits);
        // A failure does not stop the server: Nomad may be down, or the job not yet registered.
        let check = async {
            if let Err(failures) = checks::enforce(&self.check().await) {
                tracing::error!("{failures}");
            }
        };
        tokio::join!(self.launcher.watch(&changed), reconciler.run(&changed), check);
    }

    async fn admit(&self, job: &OpenJob, identity: Option<&Secret>) -> Admission {
        self.launcher.admit(job, identity).await
    }

    async fn stop(&self, child: &str) -> Result<()> {
        Ok(self.launcher.stop(child).await?)
    }

    async fn inspect(&self, child: &str) -> Result<Condition> {
        Ok(self.launcher.inspect(child).await?)
    }

    async fn check(&self) -> Vec<Finding> {
        self.launcher.check().await
    }
}

/// A fleet whose agents someone else starts, with the pool's token.
pub(super) struct Unmanaged {
    /// The reason that a run's user is shown when no agent takes the job soon.
    pub reason_to_wait: Option<String>,
}

#[async_trait]
impl Fleet for Unmanaged {
    async fn serve(&self, queue: &dyn Queue) {
        let Some(reason) = &self.reason_to_wait else { return std::future::pending().await };
        report_to_waiting_jobs(queue, LaunchEvent::Delayed(reason.clone()), DELAY_NOTICE_AFTER)
            .await;
    }

    async fn admit(&self, _: &OpenJob, _: Option<&Secret>) -> Admission {
        Admission::Granted
    }

    async fn stop(&self, _: &str) -> Result<()> {
        Ok(())
    }
}

/// The fleet of a pool for which the server's settings give no way to start agents.
pub(super) struct Unusable(pub Problem);

#[async_trait]
impl Fleet for Unusable {
    async fn serve(&self, queue: &dyn Queue) {
        tracing::error!("{}", self.0);
        report_to_waiting_jobs(queue, LaunchEvent::Unlaunchable(self.0.clone()), Duration::ZERO)
            .await;
    }

    async fn admit(&self, _: &OpenJob, _: Option<&Secret>) -> Admission {
        Admission::Denied(self.0.clone())
    }

    async fn stop(&self, _: &str) -> Result<()> {
        Err(self.0.clone())
    }

    async fn check(&self) -> Vec<Finding> {
        vec![Finding::Failed(self.0.clone())]
    }
}

/// Reports `event` once for each job that waits, after a delay. The queue ignores the event if an
/// agent has taken the job in the meantime.
async fn report_to_waiting_jobs(queue: &dyn Queue, event: LaunchEvent, after: Duration) {
    let (mut changes, mut reported) = (queue.changes(), HashSet::new());
    loop {
        let round = async {
            let mut jobs = queue.open_jobs().await?;
            jobs.retain(|job| job.stage == Stage::Waiting);
            tokio::time::sleep(after).await;
            for job in jobs.iter().filter(|job| !reported.contains(&job.id)) {
                queue.report(job, event.clone()).await?;
            }
            Ok::<_, Problem>(jobs.into_iter().map(|job| job.id).collect())
        };
        match round.await {
            Ok(jobs) => reported = jobs,
            Err(problem) => tracing::warn!("{problem}"),
        }
        if changes.changed().await.is_err() {
            return std::future::pending().await;
        }
    }
}
