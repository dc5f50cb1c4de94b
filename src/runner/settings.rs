//! What the operator decides. Nothing in a job can change it.

use std::path::PathBuf;
use std::time::Duration;

use crate::cache::EngineSources;
use crate::net::Network;
use crate::protocol::{EngineKind, EnvVar};
use crate::sandbox::{Grant, User};

pub struct Settings {
    /// Holds `work/` and `hooks/`.
    pub data_dir: PathBuf,
    pub cache_dir: PathBuf,
    pub cache_bytes: u64,
    pub rescue_dir: PathBuf,

    pub engine: Option<EngineChoice>,
    pub engine_sources: EngineSources,
    /// The operator's CLI configuration, of which runs inherit `provider_installation` alone.
    pub cli_config: Option<PathBuf>,
    pub operator_home: Option<PathBuf>,

    pub network: Network,
    pub client: reqwest::Client,
    pub ssh_key_file: Option<PathBuf>,
    pub ssh_known_hosts_file: Option<PathBuf>,

    pub sandbox: bool,
    pub run_as: Option<User>,
    pub grants: Vec<Grant>,
    /// Nomad's secrets directory for this task.
    pub task_secrets_dir: Option<PathBuf>,
    /// Variables of the agent's own environment that every run gets.
    pub passed_environment: Vec<EnvVar>,

    pub hook_timeouts: HookTimeouts,
    /// How long one policy may take.
    pub(crate) policy_timeout: Duration,
    pub colour: bool,
}

impl Settings {
    /// The parent of every job's private directory.
    pub fn work_dir(&self) -> PathBuf {
        self.data_dir.join("work")
    }
}

/// The operator's default engine.
#[derive(Clone, Debug)]
pub enum EngineChoice {
    OnPath(EngineKind),
    Program(PathBuf),
}

pub const MAX_HOOK_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug)]
pub struct HookTimeouts {
    pub pre_plan: Duration,
    pub post_plan: Duration,
    pub pre_apply: Duration,
    pub post_apply: Duration,
}
