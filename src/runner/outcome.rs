//! How a job that did not finish is reported.

use super::context::Context;
use super::stop::StopReason;
use crate::problem::Problem;
use crate::protocol::{Changes, JobStatus, Outcome};

/// Why a job did not finish, and what that means for the stored state.
pub struct Failure {
    pub problem: Problem,
    pub state: StateFate,
}

#[derive(Clone, Copy, PartialEq)]
pub enum StateFate {
    Whole,
    /// The last complete copy was stored, but the engine may have made changes after it.
    MayLackResources,
    NotStored,
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self { problem, state: StateFate::Whole }
    }
}

impl Failure {
    /// Writes the error to the job's log, and returns the outcome for the job's source.
    pub fn report(self, context: Context<'_>) -> Outcome {
        let Self { problem, state } = self;
        let is_canceled = context.stop.reason().is_some_and(StopReason::is_cancel)
            && state != StateFate::NotStored;
        context.log.line(&format!("\nerror: {problem}"));
        Outcome {
            status: if is_canceled { JobStatus::Canceled } else { JobStatus::Errored },
            error: Some(context.secrets.mask(&problem.to_string())),
            changes: Changes::default(),
            state_incomplete: state != StateFate::Whole,
        }
    }
}
