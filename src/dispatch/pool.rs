//! The two kinds of fleet: agents that we start, and agents that someone else does.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::Notify;

use super::reconciler::Reconciler;
use super::{Admission, Fleet, Launcher, OpenJob, Queue};
use crate::checks::{self, Finding};
use crate::problem::Result;
use crate::protocol::Secret;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub max_agents: usize,
    /// How long a job may wait for an agent that should be on its way.
    pub start_timeout: Duration,
}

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

    async fn check(&self) -> Vec<Finding> {
        self.launcher.check().await
    }
}

/// Starts nothing: agents come by themselves, with the pool's token.
pub struct Unmanaged;

#[async_trait]
impl Fleet for Unmanaged {
    async fn serve(&self, _: &dyn Queue) {
        std::future::pending().await
    }

    async fn admit(&self, _: &OpenJob, _: Option<&Secret>) -> Admission {
        Admission::Granted
    }

    async fn stop(&self, _: &str) -> Result<()> {
        Ok(())
    }
}
