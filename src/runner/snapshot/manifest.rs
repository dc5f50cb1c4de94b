//! The record of a plan that travels in its snapshot.

use std::collections::{BTreeMap, BTreeSet};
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
    /// The lineage of that state, or of the empty state that stood in for it.
    pub lineage: String,
    pub sensitive_variables: BTreeSet<String>,
    /// The saved plan does not hold ephemeral variables, so the apply must be given them again.
    pub ephemeral_variables: BTreeSet<String>,
    pub uses_providers: bool,
    /// How many provider blocks, and so processes, the root module has. `None` if that is unknown.
    pub provider_blocks: Option<u64>,
    pub own_backend: Option<OwnBackend>,
    /// The name of the backend's override file, if it was hidden from the plan.
    #[serde(default)]
    pub hidden_override: Option<String>,
    /// The planned changes. Unset until the plan has ended, and in the snapshots of earlier
    /// releases.
    #[serde(default)]
    pub planned: Option<Changes>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub terragrunt: Option<Additions>,
}

/// What Terragrunt has for the engine, besides the module's files.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Additions {
    /// The unit's inputs as `TF_VAR_NAME`, and the `env_vars` of its `extra_arguments`.
    pub environment: BTreeMap<String, String>,
    /// The flags for each of the engine's commands.
    pub flags: BTreeMap<String, String>,
    /// The inputs that hold a secret.
    pub sensitive_inputs: BTreeSet<String>,
    /// The sensitive outputs of its dependencies, in JSON, which the apply must mask too.
    pub secrets: Vec<String>,
}
