//! The policies that an agent is to hold a plan to.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The text of a set's files, by their paths within it.
pub(crate) type PolicyFiles = BTreeMap<String, String>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Policies {
    pub sets: Vec<PolicySource>,
    pub run: RunFacts,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PolicySource {
    pub name: String,
    /// A set in a local folder has no version.
    pub version: Option<u64>,
    pub overridable: bool,
    pub files: PolicyFiles,
}

/// What a policy may ask about a run, and the job does not say elsewhere.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct RunFacts {
    pub created_at: String,
    pub created_by: String,
    pub message: String,
    pub commit_sha: Option<String>,
    pub speculative: bool,
    pub project_id: String,
    pub project_name: String,
    pub workspace_created_at: String,
    pub workspace_description: String,
    pub auto_apply: bool,
    pub tags: Vec<String>,
    pub vcs_repo: Value,
}
