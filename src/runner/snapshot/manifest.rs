//! The record of a plan that travels in its snapshot.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::protocol::{Changes, RunId, StateStamp};
use crate::runner::engine::Build;
use crate::runner::own_backend::OwnBackend;

/// What the apply must know of its plan. Run code cannot write to it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Manifest {
    pub run_id: RunId,
    pub workdir_name: String,
    /// The root module, relative to `config/`, with no link on the way.
    pub module_dir: PathBuf,
    pub engine: Build,
    /// The state that was planned against, unless there was none.
    pub state: Option<StateStamp>,
    /// Of that state, or of the empty one that stood in for it.
    pub lineage: String,
    pub sensitive_variables: BTreeSet<String>,
    /// The plan does not hold these, so the apply needs them again.
    pub ephemeral_variables: BTreeSet<String>,
    pub uses_providers: bool,
    /// Each is a process. `None` if they cannot be counted.
    pub provider_blocks: Option<u64>,
    pub own_backend: Option<OwnBackend>,
    /// The name of the backend's override file, unless the plan could see it.
    #[serde(default)]
    pub hidden_override: Option<String>,
    /// Unset until the plan has ended, and in the snapshots of earlier releases.
    #[serde(default)]
    pub planned: Option<Changes>,
}
