//! What a relay is told: by the agent, and by the process that starts it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::tls::Identity;

/// What the agent tells the relay about the run. Paths are as the run sees them.
#[derive(Serialize, Deserialize)]
pub struct Assignment {
    pub module_dir: PathBuf,
    /// The directories of the providers for which the relay may answer some calls itself.
    pub shortcuts_for: BTreeSet<PathBuf>,
    /// The directories for notes that are carried to the apply, and for notes that end with the
    /// job.
    pub lasting_notes: PathBuf,
    pub passing_notes: PathBuf,
    /// The state that is planned against. Without it, the schema is not narrowed.
    pub state: Option<PathBuf>,
    /// The socket on which the agent takes records for the journal of an apply.
    pub journal: Option<PathBuf>,
    /// Variables for the provider, unless the engine's environment has them.
    pub tuning: BTreeMap<String, String>,
}

/// The first line of the relay's input. What the provider prints follows it.
#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub assignment: Assignment,
    /// The provider's path, which tells the run's providers apart.
    pub provider: PathBuf,
    pub takes_shortcuts: bool,
    pub engine_certificate: String,
    pub identity: Identity,
}
