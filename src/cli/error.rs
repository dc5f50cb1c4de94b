//! How a command fails.

use std::io::Write;

use crate::problem::Problem;

/// Why a command ends with a status other than 0.
pub enum CommandError {
    Failed(Problem),
    BadUsage(Problem),
    /// The command has already logged the reason.
    AlreadyReported,
}

impl From<Problem> for CommandError {
    fn from(problem: Problem) -> Self {
        Self::Failed(problem)
    }
}

pub fn print_error(problem: &Problem) {
    let _ = writeln!(std::io::stderr(), "error: {problem}");
}
