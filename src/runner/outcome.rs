//! How a job that did not finish is reported.

use crate::problem::Problem;

/// Why a job did not finish, and what that means for the stored state.
pub struct Failure {
    pub problem: Problem,
    pub state: StateFate,
}

#[derive(Clone, Copy, PartialEq)]
pub enum StateFate {
    Whole,
    /// The last whole copy was stored, but the engine may have known more.
    MayLackResources,
    NotStored,
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self { problem, state: StateFate::Whole }
    }
}
