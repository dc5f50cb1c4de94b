//! How a job ended.

use serde::{Deserialize, Serialize};

use crate::problem::Problem;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JobStatus {
    Running,
    Finished,
    Errored,
    /// Sent only to a control plane that agreed to Outrider's additions; others get `Errored`.
    Canceled,
}

/// What a plan would change, or what an apply did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Changes {
    /// Also true when only outputs change, and all counts are zero.
    pub has_changes: bool,
    pub resource_additions: u64,
    pub resource_changes: u64,
    pub resource_destructions: u64,
    pub resource_imports: u64,
    /// The plan has no changes, yet its apply would store a different state.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub updates_state: bool,
    /// The plan did exclude the job's `exclude_addrs`. An agent that does not know that option
    /// leaves this false.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_exclusions: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Outcome {
    pub status: JobStatus,
    /// The error's cause and remedy, already masked and already in the job's log.
    pub error: Option<String>,
    #[serde(flatten)]
    pub changes: Changes,
    /// The stored state may lack resources, because the engine was killed or its state could not be
    /// delivered. The workspace stays locked until a person has looked.
    pub state_incomplete: bool,
}

impl Outcome {
    pub fn finished(changes: Changes) -> Self {
        Self { status: JobStatus::Finished, error: None, changes, state_incomplete: false }
    }

    /// The outcome of a job that failed before it began.
    pub fn errored(problem: &Problem) -> Self {
        let error = Some(problem.to_string());
        Self {
            status: JobStatus::Errored,
            error,
            changes: Changes::default(),
            state_incomplete: false,
        }
    }
}
