//! What a workspace remembers for its drift checks.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::protocol::{Changes, RunId};
use crate::server::base::{ConfigurationId, Failure, Result};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Drift {
    pub baseline: Option<Baseline>,
    pub under_way: Option<Check>,
    /// When the last check ended, from which the next is counted.
    pub checked_at: Option<Timestamp>,
    /// The last check's result. It is unset once an apply has outdated it.
    pub result: Option<Assessment>,
}

/// The run that last said how things should be. A check plans its configuration again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Baseline {
    pub run: RunId,
    pub configuration: ConfigurationId,
    pub variables: OwnVariables,
}

/// What became of a run's own variables, as from `-var`. They outlive it only while checks are on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OwnVariables {
    None,
    Kept,
    Deleted,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub run: RunId,
    pub baseline: RunId,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Assessment {
    pub run: RunId,
    pub created_at: Timestamp,
    /// The changes that the check found, or `None` if it failed.
    pub changes: Option<Changes>,
}

/// What a workspace's last check found.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DriftState {
    Drifted,
    InSync,
    Failed,
}

impl DriftState {
    /// The word in the column `drift`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Drifted => "drifted",
            Self::InSync => "in-sync",
            Self::Failed => "failed",
        }
    }
}

impl Assessment {
    pub fn state(&self) -> DriftState {
        match self.changes {
            None => DriftState::Failed,
            Some(_) if self.drifted() => DriftState::Drifted,
            Some(_) => DriftState::InSync,
        }
    }

    /// `asmtres-X` is the result of `run-X`.
    pub fn id(&self) -> String {
        self.run.as_str().replacen("run-", "asmtres-", 1)
    }

    pub fn run_of(id: &str) -> Result<RunId> {
        let run = id.strip_prefix("asmtres-").and_then(|tail| format!("run-{tail}").parse().ok());
        run.ok_or_else(|| Failure::not_found("assessment result"))
    }

    pub fn drifted(&self) -> bool {
        self.changes.is_some_and(|changes| changes.has_changes)
    }
}
