//! The findings of the start-up checks, and how they are reported.

use std::fmt;

use crate::problem::{Problem, Result};

#[derive(Debug)]
pub enum Finding {
    Passed(String),
    /// The service works, but one of its guarantees does not hold.
    Warning(Problem),
    Failed(Problem),
}

impl Finding {
    pub fn passed(what_holds: impl Into<String>) -> Self {
        Self::Passed(what_holds.into())
    }

    pub fn warning(problem: Problem) -> Self {
        Self::Warning(problem)
    }

    pub fn failed(problem: Problem) -> Self {
        Self::Failed(problem)
    }
}

impl From<Result<String>> for Finding {
    fn from(outcome: Result<String>) -> Self {
        outcome.map_or_else(Self::Failed, Self::Passed)
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (verdict, text) = match self {
            Self::Passed(text) => ("ok", text.clone()),
            Self::Warning(problem) => ("warning", problem.to_string()),
            Self::Failed(problem) => ("FAILED", problem.to_string()),
        };
        write!(f, "{verdict:8}{}", text.replace('\n', "\n        "))
    }
}

/// Logs the warnings, and fails with every failure at once.
pub fn enforce(findings: &[Finding]) -> Result<()> {
    let mut failures = Vec::new();
    for finding in findings {
        match finding {
            Finding::Passed(text) => tracing::debug!("{text}"),
            Finding::Warning(problem) => tracing::warn!("{problem}"),
            Finding::Failed(problem) => failures.push(problem),
        }
    }
    match failures[..] {
        [] => Ok(()),
        [only] => Err(only.clone()),
        _ => {
            let list: String = failures.iter().map(|problem| format!("\n\n{problem}")).collect();
            Err(Problem::new(format!("{} checks failed:{list}", failures.len())))
        }
    }
}
