//! An agent pool, as it is stored.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::dispatch::PoolSettings;
use crate::protocol::WorkspaceId;
use crate::server::base::PoolId;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AgentPool {
    pub id: PoolId,
    pub name: String,
    /// Unset for the default pool.
    pub created_at: Option<Timestamp>,
    pub settings: PoolSettings,
    /// Whether only the allowed workspaces may use it, and not all but the excluded ones.
    pub restricted: bool,
    pub allowed: BTreeSet<WorkspaceId>,
    pub excluded: BTreeSet<WorkspaceId>,
}

impl AgentPool {
    pub fn is_default(&self) -> bool {
        self.id == PoolId::default()
    }

    pub fn is_open_to(&self, workspace: &WorkspaceId) -> bool {
        !self.excluded.contains(workspace) && (!self.restricted || self.allowed.contains(workspace))
    }
}
