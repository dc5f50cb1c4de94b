//! Which fleet serves which pool.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::pool::{Unmanaged, Unusable};
use super::{AgentJob, Fleet, Launcher, Limits, NomadLauncher, Pool};
use crate::checks::Finding;
use crate::nomad::Nomad;
use crate::problem::{Problem, Result};

pub const DEFAULT_MAX_AGENTS: usize = 10;
pub const DEFAULT_AGENT_JOB: &str = "outrider-agent";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PoolSettings {
    /// `None` if the pool's agents are not dispatched on Nomad.
    pub nomad: Option<Placement>,
    pub max_agents: Option<usize>,
    /// The images that the pool's workspaces may pick from. The first is the default.
    pub images: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Placement {
    pub namespace: String,
    pub job: String,
    pub require_identity: bool,
}

impl PoolSettings {
    pub fn namespace(&self) -> Option<&str> {
        self.nomad.as_ref().map(|placement| placement.namespace.as_str())
    }

    /// The most agents that may work at once. A pool whose agents someone else starts has no cap by
    /// default.
    pub fn cap(&self) -> Option<usize> {
        self.max_agents.or(self.nomad.as_ref().map(|_| DEFAULT_MAX_AGENTS))
    }
}

pub struct Fleets {
    /// The default pool's settings, which come from the server's flags.
    pub default_settings: PoolSettings,
    /// Set if the default pool's agents are local processes.
    pub local: Option<Arc<dyn Launcher>>,
    /// The Nomad client, or the reason why this server has none.
    pub nomad: Result<Nomad>,
    /// Where agents reach the server.
    pub address: String,
    pub start_timeout: Duration,
}

impl Fleets {
    /// The fleets of a server that starts no agents at all.
    pub fn idle() -> Self {
        Self {
            default_settings: PoolSettings::default(),
            local: None,
            nomad: Err(Problem::new("this server starts no agents")),
            address: String::new(),
            start_timeout: Duration::ZERO,
        }
    }

    pub fn of_default_pool(&self) -> Box<dyn Fleet> {
        let limits = self.limits(&self.default_settings, "OUTRIDER_MAX_AGENTS");
        match (&self.local, &self.default_settings.nomad) {
            (Some(local), _) => Box::new(Pool { launcher: local.clone(), limits }),
            (None, Some(placement)) => self.on_nomad(placement, &self.default_settings, limits),
            (None, None) => Box::new(Unmanaged { reason_to_wait: None }),
        }
    }

    pub fn of_pool(&self, name: &str, settings: &PoolSettings) -> Box<dyn Fleet> {
        match (&settings.nomad, self.can_serve(settings)) {
            (_, Err(problem)) => {
                Box::new(Unusable(problem.within(format_args!("cannot use the pool `{name}`"))))
            }
            (Some(placement), _) => {
                self.on_nomad(placement, settings, self.limits(settings, "`max-agents`"))
            }
            (None, _) => Box::new(Unmanaged {
                reason_to_wait: Some(format!(
                    "no agent of the pool `{name}` is free; its agents are started with one of \
                     its tokens"
                )),
            }),
        }
    }

    /// Whether a pool besides the default one can have these settings.
    pub fn can_serve(&self, settings: &PoolSettings) -> Result<()> {
        let Some(namespace) = settings.namespace() else { return Ok(()) };
        if self.default_settings.namespace() == Some(namespace) {
            return Err(Problem::new(format!("the namespace `{namespace}` is the default pool's"))
                .hint("give each pool a namespace of its own"));
        }
        self.nomad.as_ref().map(drop).map_err(Problem::clone)
    }

    /// Checks the default pool. Each other pool is checked when the server begins to serve it.
    pub async fn check(&self) -> Vec<Finding> {
        self.of_default_pool().check().await
    }

    fn limits(&self, settings: &PoolSettings, cap_setting: &'static str) -> Limits {
        let max_agents = settings.cap().unwrap_or(DEFAULT_MAX_AGENTS);
        Limits { max_agents, cap_setting, start_timeout: self.start_timeout }
    }

    fn on_nomad(&self, at: &Placement, settings: &PoolSettings, limits: Limits) -> Box<dyn Fleet> {
        let nomad = match &self.nomad {
            Ok(nomad) => nomad.in_namespace(at.namespace.clone()),
            Err(problem) => return Box::new(Unusable(problem.clone())),
        };
        let launcher = NomadLauncher {
            job: AgentJob { nomad, id: at.job.clone(), file: "jobs/agent.nomad.hcl" },
            address: self.address.clone(),
            require_identity: at.require_identity,
            images: settings.images.clone(),
        };
        Box::new(Pool { launcher: Arc::new(launcher), limits })
    }
}
