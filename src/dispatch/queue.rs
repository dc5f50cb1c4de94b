//! The boundary between the control plane's queue and the dispatcher.

use async_trait::async_trait;
use tokio::sync::watch;

use super::condition::Condition;
use crate::checks::Finding;
use crate::problem::{Problem, Result};
use crate::protocol::{JobId, Phase, RunId, Secret};

/// The dispatcher's view of one pool's jobs. All state lives behind it, so the dispatcher can be
/// killed at any line. Every method is safe to repeat, and does nothing for a job that has ended.
///
/// Each replica of the server has a dispatcher. So the queue itself enforces the cap, and ignores a
/// report about a job whose ticket differs from the one in `seen`.
#[async_trait]
pub trait Queue: Send + Sync {
    /// Every job that may start now or has an agent, oldest first.
    async fn open_jobs(&self) -> Result<Vec<OpenJob>>;

    /// A receiver that is marked as changed whenever the result of `open_jobs` may have changed.
    fn changes(&self) -> watch::Receiver<()>;

    /// Moves a job from `Waiting` to `Ticketed`, and returns it as it then is. `None` if it was no
    /// longer waiting, or if `cap` jobs are past waiting.
    async fn issue_ticket(&self, job: &JobId, cap: usize) -> Result<Option<(OpenJob, Secret)>>;

    /// Records the one child that was started with the job's ticket. The first record stands.
    async fn record_child(&self, seen: &OpenJob, child: &str) -> Result<()>;

    async fn report(&self, seen: &OpenJob, event: LaunchEvent) -> Result<()>;
}

#[derive(Clone, Debug)]
pub struct OpenJob {
    pub id: JobId,
    pub run_id: RunId,
    pub phase: Phase,
    /// Jobs with equal keys share one turn when the pool is full.
    pub workspace: String,
    /// The image that the job's workspace had picked when the run was queued.
    pub image: Option<String>,
    /// The job starts only when no other job wants the place.
    pub low_priority: bool,
    pub stage: Stage,
    /// The fingerprint of the job's current ticket.
    pub ticket: Option<String>,
    /// The Nomad child job or local process, once recorded.
    pub child: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Waiting,
    /// A ticket was issued at this time, and no agent has used it.
    Ticketed(jiff::Timestamp),
    Claimed,
}

/// What the dispatcher has learned about a job.
#[derive(Clone, Debug)]
pub enum LaunchEvent {
    /// Why no agent has started yet. The waiting user is shown each new reason once.
    Delayed(String),
    /// The launch did not happen, for a reason that may pass, such as a Nomad restart. The ticket is
    /// void, the job waits again, and no attempt is used up.
    NotLaunched(Problem),
    /// No agent can start until an operator acts. The run fails.
    Unlaunchable(Problem),
    /// The child ended, or vanished, without a result.
    ChildEnded(Problem),
}

/// The control plane's view of the dispatcher.
#[async_trait]
pub trait Fleet: Send + Sync {
    /// Reconciles the queue with the children that run, until the future is dropped.
    async fn serve(&self, queue: &dyn Queue);

    /// Decides whether the agent that presents `job`'s ticket may have it. Whether an identity is
    /// needed is a setting of the pool, never inferred from what the agent presents.
    async fn admit(&self, job: &OpenJob, identity: Option<&Secret>) -> Admission;

    /// Stops a child, and returns once it has gone or cannot be reached.
    async fn stop(&self, child: &str) -> Result<()>;

    /// Finds out what has become of a child. It changes nothing.
    async fn inspect(&self, _child: &str) -> Result<Condition> {
        Err(Problem::new("the server no longer starts the agents of its pool"))
    }

    /// Finds whatever keeps agents from starting or weakens a guarantee. It changes nothing.
    async fn check(&self) -> Vec<Finding> {
        Vec::new()
    }
}

#[derive(Debug)]
pub enum Admission {
    Granted,
    Denied(Problem),
    /// The fleet cannot decide yet, and the agent should ask again.
    Undecided(Problem),
}
