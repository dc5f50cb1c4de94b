//! What the job of a workspace that has Terragrunt as its wrapper is told.

use serde::{Deserialize, Serialize};

use super::WorkspaceId;

/// A program that prepares a workspace's root module and variables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Wrapper {
    Terragrunt,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TerragruntJob {
    /// The workspaces that a `dependency` block may stand for.
    pub units: Vec<Unit>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unit {
    /// The workspace's working directory.
    pub directory: String,
    pub id: WorkspaceId,
    pub name: String,
}
