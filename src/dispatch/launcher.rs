//! The boundary between the reconciler and whatever runs its children.

use async_trait::async_trait;
use tokio::sync::Notify;

use super::{Admission, Condition, OpenJob};
use crate::checks::Finding;
use crate::problem::Problem;
use crate::protocol::{JobId, Secret};

const MAX_QUOTED_LINES: usize = 10;
/// How much of the end of a child's output is read to explain its exit.
pub(super) const OUTPUT_TAIL_BYTES: u64 = 4096;

#[async_trait]
pub trait Launcher: Send + Sync {
    /// Starts an agent that holds `ticket`, and returns the child's name.
    async fn launch(&self, job: &OpenJob, ticket: &Secret) -> Result<String, LaunchError>;

    /// The children of this control plane that are running or waiting to run.
    async fn children(&self) -> Result<Vec<Child>, LaunchError>;

    async fn inspect(&self, child: &str) -> Result<Condition, LaunchError>;

    /// Interrupts a child, and returns once it has gone.
    async fn stop(&self, child: &str) -> Result<(), LaunchError>;

    /// Notifies `changed` whenever a child's condition may have changed. It never returns.
    async fn watch(&self, changed: &Notify);

    async fn admit(&self, job: &OpenJob, identity: Option<&Secret>) -> Admission;

    async fn check(&self) -> Vec<Finding> {
        Vec::new()
    }
}

#[derive(Clone, Debug)]
pub struct Child {
    pub name: String,
    pub job: JobId,
    /// False while the child waits for a node to run on.
    pub placed: bool,
}

/// Why a launcher could not start, inspect or stop a child.
#[derive(Clone, Debug)]
pub enum LaunchError {
    /// The error may go away by itself, as when Nomad restarts.
    Passing(Problem),
    /// The error lasts until an operator acts.
    Lasting(Problem),
}

impl From<LaunchError> for Problem {
    fn from(error: LaunchError) -> Self {
        let (LaunchError::Passing(problem) | LaunchError::Lasting(problem)) = error;
        problem
    }
}

/// Describes a child's end, quoting the error with which its `output` closes, if any.
pub(crate) fn describe_exit(ending: &str, output: &str, remedy: &str) -> Problem {
    let lines: Vec<_> = output.lines().filter(|line| !line.trim().is_empty()).collect();
    let tail = &lines[lines.len().saturating_sub(MAX_QUOTED_LINES)..];
    let error = tail.iter().rposition(|line| line.starts_with("error: "));
    let quoted = tail[error.unwrap_or(0)..].join("\n");
    match quoted.strip_prefix("error: ") {
        Some(error) => {
            let (cause, hint) = error.split_once("\nhint: ").unwrap_or((error, remedy));
            Problem::new(cause).within(ending).hint(hint)
        }
        None if quoted.is_empty() => Problem::new(ending).hint(remedy),
        None => Problem::new(format!("{ending}; its last output was:\n{quoted}")).hint(remedy),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_description_of_an_exit_prefers_the_agents_own_error_and_remedy() {
        let said = |output| describe_exit("it ended", output, "look").to_string();
        assert_eq!(said("INFO up\nerror: no CA\nhint: add it\n"), "it ended: no CA\nhint: add it");
        assert_eq!(said("error: no CA\n"), "it ended: no CA\nhint: look");
        assert_eq!(said("boom\n"), "it ended; its last output was:\nboom\nhint: look");
        assert_eq!(said("\n"), "it ended\nhint: look");
    }
}
