//! A registered agent, as it is stored.

use serde::{Deserialize, Serialize};

use crate::protocol::{AgentId, JobId};
use crate::server::base::PoolId;
use crate::server::model::AgentLabel;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Agent {
    pub id: AgentId,
    /// Fingerprints of its ticket or pool token, and of the secret that its process made.
    pub token: String,
    pub instance: Option<String>,
    /// The agent's pool, if it came with a pool's token and not with a ticket.
    pub pool: Option<PoolId>,
    pub job: Option<JobId>,
    pub exited: bool,
    #[serde(default)]
    pub label: AgentLabel,
    #[serde(default)]
    pub network_rules: bool,
    #[serde(default)]
    pub redacts_plans: bool,
    #[serde(default)]
    pub terragrunt: bool,
    #[serde(default)]
    pub judges_plans: bool,
}
