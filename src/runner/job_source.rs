//! Where a job's inputs come from and its results go: a control plane, or a local folder.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::oneshot;

use crate::logs::Sink;
use crate::problem::{Problem, Result};
use crate::protocol::{Changes, NetworkReport, Secret, StateStamp, WorkspaceId};

/// The source of a job's inputs, and the destination of its results.
///
/// Every path given to these methods is out of run code's reach. The methods do their own retries.
#[async_trait]
pub trait JobSource: Send + Sync {
    /// Fills the empty directory `into`. `download` is a free path for the archive.
    async fn fetch_configuration(&self, into: &Path, download: &Path) -> Result<()>;

    async fn fetch_snapshot(&self, to: &Path) -> Result<()>;

    /// Writes the workspace's state to `to`, and says whether there is any.
    async fn fetch_state(&self, to: &Path) -> Result<bool>;

    /// Like [`Self::fetch_state`], for a workspace that shares its state with this one.
    async fn fetch_shared_state(&self, _workspace: &WorkspaceId, _to: &Path) -> Result<bool> {
        Err(Problem::new("only a control plane has other workspaces"))
    }

    /// Decides which state to plan against when the configuration names a backend that the run does
    /// not use. Planning from the wrong state would build everything twice.
    fn state_for_backend(&self, backend: &str, has_state: bool) -> Result<StateSource>;

    fn wants(&self, artifact: Artifact) -> bool;

    /// A channel for the plan's result, if the source accepts the result before the JSON plan.
    fn early_result(&self) -> Option<oneshot::Sender<Changes>> {
        None
    }

    /// Takes the list of what the run has contacted, which the log has too.
    fn note_network(&self, _report: NetworkReport) {}

    async fn store(&self, artifact: Artifact, file: &Path) -> Result<()>;

    async fn store_state(
        &self,
        state: &StateCopy,
        version: StateVersion,
    ) -> Result<(), StateStoreError>;

    /// How long a change of state may wait for later ones, so that they are stored together.
    fn checkpoint_delay(&self) -> Duration;

    /// Tells a person how to store the state that was rescued to `file`.
    fn rescue_advice(&self, file: &Path) -> String;

    /// Where the journal of an apply goes. `None` if the source cannot keep one.
    fn journal(&self) -> Option<&dyn Sink> {
        None
    }

    /// Says that the apply has ended, so that what remains of its journal is not retried for ever.
    fn close_journal(&self) {}

    /// Says that the final state is stored and whole, so the journal is no longer needed.
    async fn discard_journal(&self) {}

    /// Tells a person how to recover an apply whose stored state may lack resources.
    fn recovery_advice(&self) -> Option<String> {
        None
    }

    /// The host of a private registry, and a token with which to fetch modules and providers from it.
    fn registry_login(&self) -> Option<(String, Secret)>;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Artifact {
    Snapshot,
    ModuleList,
    JsonPlan,
    ProviderSchemas,
    ChangeList,
    RedactedPlan,
    /// What the policies found in the plan.
    Findings,
}

pub enum StateSource {
    Fetched,
    /// Plan from empty state, and show the user this notice.
    Empty(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StateVersion {
    Checkpoint,
    Final,
}

pub enum StateStoreError {
    /// The source kept the state for a person to review, but did not make it the current one.
    SetAside(Problem),
    Failed(Problem),
}

/// A complete copy of a state, which nothing writes to any more.
#[derive(Clone)]
pub struct StateCopy {
    /// Clones share the file's position, so read it by offset.
    pub file: Arc<File>,
    pub size: u64,
    pub stamp: StateStamp,
    /// The path at which the copy outlives the job, if any directory had room.
    pub(super) kept_at: Option<PathBuf>,
}

impl StateCopy {
    /// Removes the rescued file, once the state is stored or a newer copy exists.
    pub(super) fn discard(&self) {
        if let Some(Err(error)) = self.kept_at.as_ref().map(fs_err::remove_file) {
            tracing::warn!("a copy of the state was left behind: {error}");
        }
    }
}
