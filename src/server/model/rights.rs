//! What a user or a token may do to which workspaces.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A level of access to a workspace. Each includes the ones before it.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Access {
    Read,
    /// Allows running code, and so seeing the state and the plan's credentials.
    Plan,
    Apply,
    Admin,
}

/// Access by pattern: a workspace's name, or a prefix followed by `*`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rights(pub BTreeMap<String, Access>);

impl Rights {
    /// Returns the highest access among the patterns that match `workspace`.
    pub fn on(&self, workspace: &str) -> Option<Access> {
        let matches = |pattern: &str| match pattern.strip_suffix('*') {
            Some(beginning) => workspace.starts_with(beginning),
            None => pattern == workspace,
        };
        self.0.iter().filter(|(pattern, _)| matches(pattern)).map(|(_, access)| *access).max()
    }
}
