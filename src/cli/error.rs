//! How a command fails.

use std::io::Write;

use crate::problem::Problem;

/// Why a command ends with a status other than 0.
pub enum Failed {
    Because(Problem),
    BadUsage(Problem),
    /// The reason has been given in another form.
    Silently,
}

impl From<Problem> for Failed {
    fn from(problem: Problem) -> Self {
        Self::Because(problem)
    }
}

pub fn print_error(problem: &Problem) {
    let _ = writeln!(std::io::stderr(), "error: {problem}");
}
