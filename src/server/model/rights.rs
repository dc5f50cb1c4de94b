//! What a user or a token may do to which workspaces.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Each includes the ones before it.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Access {
    Read,
    /// To run code, and so to see state and the plan's credentials.
    Plan,
    Apply,
    Admin,
}

/// By a workspace's name, or by the beginning of names and `*`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rights(pub BTreeMap<String, Access>);

impl Rights {
    /// The highest of those that match.
    pub fn on(&self, workspace: &str) -> Option<Access> {
        let matches = |pattern: &str| match pattern.strip_suffix('*') {
            Some(beginning) => workspace.starts_with(beginning),
            None => pattern == workspace,
        };
        self.0.iter().filter(|(pattern, _)| matches(pattern)).map(|(_, access)| *access).max()
    }
}
