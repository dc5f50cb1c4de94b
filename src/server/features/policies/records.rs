//! A policy set and its versions, as they are stored.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::protocol::id_type;
use crate::server::base::PolicyVersionId;

id_type!(PolicySetId, "polset");

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PolicySet {
    pub id: PolicySetId,
    pub name: String,
    pub description: String,
    pub global: bool,
    pub overridable: bool,
    pub created_at: Timestamp,
    /// The newest version that is ready. Plans are held to this one.
    pub current: Option<Version>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Version {
    pub id: PolicyVersionId,
    pub set: PolicySetId,
    pub number: u64,
    pub created_at: Timestamp,
    pub created_by: String,
    pub status: VersionStatus,
    pub error: Option<String>,
    pub policy_count: usize,
    /// The size of its files, as a job carries them.
    pub bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum VersionStatus {
    Pending,
    Ready,
    Errored,
}

/// How a set stands to a project or a workspace. An exclusion wins over all else.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Relation {
    Projects,
    Workspaces,
    ProjectExclusions,
    WorkspaceExclusions,
}

impl Relation {
    pub const ALL: [Self; 4] =
        [Self::Projects, Self::Workspaces, Self::ProjectExclusions, Self::WorkspaceExclusions];

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn is_to_project(self) -> bool {
        matches!(self, Self::Projects | Self::ProjectExclusions)
    }

    pub fn excludes(self) -> bool {
        matches!(self, Self::ProjectExclusions | Self::WorkspaceExclusions)
    }
}

/// The ids of the projects and workspaces that a set names.
pub type Places = BTreeSet<(Relation, String)>;
