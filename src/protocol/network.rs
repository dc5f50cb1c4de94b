//! The network rules that a job comes with, and the agent's report of what its run contacted.

use serde::{Deserialize, Serialize};
use strum::Display;

use super::HostRule;

/// The most hosts that a [`NetworkReport`] lists with one result, and the most rules.
pub(crate) const MAX_REPORTED_HOSTS: usize = 200;

/// Ordered from the laxest to the strictest.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    Display,
    clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum NetworkMode {
    /// Run code has the node's network
    #[default]
    Open,
    /// Run code goes through the agent, which lists what it reaches
    Observe,
    /// Run code goes through the agent, which refuses what is not allowed
    Enforce,
}

/// What one level allows in one phase.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NetworkRules {
    pub mode: NetworkMode,
    #[serde(default)]
    pub allow: Vec<HostRule>,
}

/// Rules that bind a job. A host is allowed only if every level allows it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NetworkLevel {
    /// Whose rules they are, such as `the pool default`.
    pub of: String,
    #[serde(flatten)]
    pub rules: NetworkRules,
}

impl NetworkLevel {
    pub(crate) fn strictest(levels: &[Self]) -> NetworkMode {
        levels.iter().map(|level| level.rules.mode).max().unwrap_or_default()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NetworkReport {
    pub mode: NetworkMode,
    pub contacts: Vec<Contact>,
    /// How many more attempts there were, for whose hosts the list had no room.
    pub omitted: u64,
    /// If a level observes, the rules that would have allowed all that was reached.
    pub sufficient: Vec<String>,
}

/// The attempts to reach one host that had one result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Contact {
    pub result: ContactResult,
    pub host: String,
    pub count: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ContactResult {
    Refused,
    /// Allowed, but it has no address or did not answer.
    Failed,
    Reached,
}

impl NetworkReport {
    /// Cuts what no agent of ours would send, since the report is stored with its run.
    #[cfg(feature = "server")]
    pub(crate) fn shortened(mut self) -> Self {
        const MAX_TEXT_BYTES: usize = 400;
        self.contacts.truncate(3 * MAX_REPORTED_HOSTS);
        self.sufficient.truncate(MAX_REPORTED_HOSTS);
        let contacts = self.contacts.iter_mut();
        let texts = contacts.flat_map(|it| it.reason.iter_mut().chain([&mut it.host]));
        for text in texts.chain(&mut self.sufficient) {
            text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
        }
        self
    }

    /// The sufficient rules, as flags that a person can paste into a shell.
    pub(crate) fn sufficient_flags(&self) -> String {
        let words = self.sufficient.iter().flat_map(|rule| ["--allow-host", rule]);
        shlex::try_join(words).unwrap_or_default()
    }
}
