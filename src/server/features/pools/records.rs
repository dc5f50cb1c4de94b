//! An agent pool, as it is stored.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::dispatch::PoolSettings;
use crate::protocol::WorkspaceId;
use crate::server::base::{PoolId, ProjectId};
use crate::server::model::{NetworkSettings, Workspace};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AgentPool {
    pub id: PoolId,
    pub name: String,
    /// Unset for the default pool.
    pub created_at: Option<Timestamp>,
    pub settings: PoolSettings,
    #[serde(skip_serializing_if = "NetworkSettings::is_unset")]
    pub network: NetworkSettings,
    /// Whether only the allowed workspaces and projects may use it, and not all but the excluded ones.
    pub restricted: bool,
    pub allowed: BTreeSet<WorkspaceId>,
    pub allowed_projects: BTreeSet<ProjectId>,
    pub excluded: BTreeSet<WorkspaceId>,
}

impl AgentPool {
    pub fn is_default(&self) -> bool {
        self.id == PoolId::default()
    }

    pub fn is_open_to(&self, workspace: &Workspace) -> bool {
        let is_allowed = self.allowed.contains(&workspace.id)
            || self.allowed_projects.contains(&workspace.project);
        !self.excluded.contains(&workspace.id) && (!self.restricted || is_allowed)
    }
}
