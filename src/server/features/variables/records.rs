//! Variables and variable sets, as they are stored.

use serde::{Deserialize, Serialize};

use crate::protocol::{WorkspaceId, id_type};
use crate::server::base::{ProjectId, Sealed};
use crate::server::model::Category;

id_type!(VariableId, "var");
id_type!(VariableSetId, "varset");

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum VariableOwner {
    Workspace(WorkspaceId),
    Set(VariableSetId),
}

impl VariableOwner {
    pub fn id(&self) -> &str {
        match self {
            Self::Workspace(id) => id.as_str(),
            Self::Set(id) => id.as_str(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredVariable {
    pub id: VariableId,
    pub owner: VariableOwner,
    pub key: String,
    pub category: Category,
    pub description: String,
    pub hcl: bool,
    pub sensitive: bool,
    pub apply_only: bool,
    pub value: Sealed,
    /// Its value is yet to be set, and no run starts without it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_missing: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct VariableSet {
    pub id: VariableSetId,
    pub name: String,
    pub description: String,
    /// Every workspace gets it.
    pub global: bool,
    /// It wins over a workspace's and a run's own values.
    pub priority: bool,
    /// The project to which the set is confined.
    #[serde(default)]
    pub parent: Option<ProjectId>,
}
