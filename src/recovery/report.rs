//! The report of a recovery, as the API and `--json` give it. It holds no attribute except ids.

use serde::{Deserialize, Serialize};

use super::imports::{Import, imports_for};
use crate::journal::{Placed, Unplaced};

/// A proposal, or what came of it once `accepted` is set.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(crate) struct Report {
    /// The lost apply's run. `None` if there is nothing to recover.
    pub run: Option<String>,
    /// Names the proposal, for its acceptance.
    pub digest: Option<String>,
    pub accepted: bool,
    pub agent: Option<Fence>,
    /// The newest whole state. `None` if there is none.
    pub source: Option<Source>,
    /// The addresses that the proposed state has and the current state lacks, and the reverse.
    pub added: Vec<String>,
    pub removed: Vec<String>,
    /// Whether the proposal has a state to store, and whether that has been done.
    pub changes_state: bool,
    pub stored: bool,
    /// The serial of the state after the recovery.
    pub serial: Option<u64>,
    /// Where a local recovery has kept the earlier state.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backup: Option<String>,
    pub placed: Vec<Placed>,
    pub unplaced: Vec<Unplaced>,
    pub imports: Vec<Import>,
    /// `imports` as HCL, with a comment for each other unplaced result.
    pub import_blocks: String,
    pub unused_states: Vec<UnusedState>,
    pub waiting_runs: Vec<WaitingRun>,
    pub canceled_runs: Vec<String>,
    /// Whether the lost apply holds the lock, which the acceptance releases.
    pub unlocks: bool,
    pub warnings: Vec<String>,
}

/// What is known of the lost agent. Its lease is always gone.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Fence {
    /// Whether the agent has certainly ended.
    pub ended: bool,
    /// Whether its launcher reports it as running or starting, or its node as cut off.
    pub running: bool,
    pub detail: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Source {
    /// The state version, unless the state came from a file.
    pub id: Option<String>,
    pub serial: u64,
    /// What the state is, such as `the apply's last checkpoint`.
    pub origin: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct UnusedState {
    #[serde(flatten)]
    pub state: Source,
    pub reason: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct WaitingRun {
    pub id: String,
    pub creator: String,
    pub message: String,
}

impl Report {
    /// Sets the results that the state does not get, and the `import` blocks for them.
    pub fn set_unplaced(&mut self, unplaced: Vec<Unplaced>) {
        (self.imports, self.import_blocks) = imports_for(&unplaced);
        self.unplaced = unplaced;
    }
}
