//! The findings of the start-up checks, and how they are reported.

use std::fmt;
use std::io::Write;

use crate::problem::{Explain, Problem, Result};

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

impl Finding {
    /// The verdict and the text, as JSON has them.
    pub(crate) fn in_words(&self) -> (&'static str, String) {
        match self {
            Self::Passed(text) => ("ok", text.clone()),
            Self::Warning(problem) => ("warning", problem.to_string()),
            Self::Failed(problem) => ("failed", problem.to_string()),
        }
    }

    /// Reads the findings that another process has printed.
    #[cfg(feature = "server")]
    pub(crate) fn read_all(printed: &str) -> Vec<Self> {
        let read = |line: &str| {
            let (verdict, text) = line.split_once(' ')?;
            let text = text.trim_start().replace('\0', "\n");
            match verdict {
                "ok" => Some(Self::Passed(text)),
                "warning" => Some(Self::Warning(Problem::new(text))),
                "FAILED" => Some(Self::Failed(Problem::new(text))),
                _ => None,
            }
        };
        printed.replace("\n        ", "\0").lines().filter_map(read).collect()
    }

    /// Says first what the finding is about.
    pub(crate) fn about(self, subject: &str) -> Self {
        match self {
            Self::Passed(text) => Self::Passed(format!("{subject}: {text}")),
            Self::Warning(problem) => Self::Warning(problem.within(subject)),
            Self::Failed(problem) => Self::Failed(problem.within(subject)),
        }
    }
}

impl From<Result<String>> for Finding {
    fn from(outcome: Result<String>) -> Self {
        outcome.map_or_else(Self::Failed, Self::Passed)
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (verdict, text) = self.in_words();
        let verdict = if matches!(self, Self::Failed(_)) { "FAILED" } else { verdict };
        write!(f, "{verdict:8}{}", text.replace('\n', "\n        "))
    }
}

/// Prints every finding, and fails if any is a failure.
pub(crate) fn report(findings: &[Finding]) -> Result<()> {
    let text: String = findings.iter().map(|finding| format!("{finding}\n")).collect();
    std::io::stdout().write_all(text.as_bytes()).explain("cannot print the findings")?;
    verdict(findings)
}

pub(crate) fn verdict(findings: &[Finding]) -> Result<()> {
    match findings.iter().filter(|finding| matches!(finding, Finding::Failed(_))).count() {
        0 => Ok(()),
        failed => Err(Problem::new(format!("{failed} of {} checks failed", findings.len()))),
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
