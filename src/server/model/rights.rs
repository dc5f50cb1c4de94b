//! What a user or a token may do to which workspaces.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::server::base::{Failure, Result, check_name};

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
    /// Fails if a pattern is malformed, or if there are more than `limit`.
    pub fn check(&self, limit: usize) -> Result<()> {
        if self.0.len() > limit {
            let detail = format!("`rights` has at most {limit} entries; cover many names with `*`");
            return Err(Failure::invalid(detail));
        }
        self.0.keys().filter(|pattern| *pattern != "*").try_for_each(|pattern| {
            let name = pattern.strip_suffix('*').unwrap_or(pattern);
            check_name("a key of `rights` is a workspace's name that may end in `*`, and", name)
        })
    }

    /// The access that covers every workspace, whatever its name.
    pub fn on_site(&self) -> Option<Access> {
        self.0.get("*").copied()
    }

    /// Returns the highest access among the patterns that match `workspace`.
    pub fn on(&self, workspace: &str) -> Option<Access> {
        let matching = self.0.iter().filter(|(pattern, _)| matches_pattern(pattern, workspace));
        matching.map(|(_, access)| *access).max()
    }
}

/// A pattern is a name, or a prefix followed by `*`.
pub fn matches_pattern(pattern: &str, name: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == name, |beginning| name.starts_with(beginning))
}
