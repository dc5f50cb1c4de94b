//! How a call to Nomad fails.

use crate::problem::Problem;

#[derive(Clone, Debug)]
pub struct Error {
    pub fault: Fault,
    pub problem: Problem,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Nomad is restarting, overloaded or without a leader. It may have acted.
    Unavailable,
    NotFound,
    Denied,
    /// The same call would fail again.
    Refused,
}

impl Fault {
    pub(super) fn of(self, problem: Problem) -> Error {
        Error { fault: self, problem }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        error.problem
    }
}
