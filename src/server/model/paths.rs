//! Where pages are, relative to the server's address. No name or id needs escaping.

use super::workspace::Workspace;
use crate::protocol::RunId;

pub fn workspace_path(workspace: &Workspace) -> String {
    format!("app/{}", workspace.slug())
}

/// Returns the path of a run's page. The CLIs build and print this link by themselves.
pub fn run_path(workspace: &Workspace, run: &RunId) -> String {
    format!("{}/runs/{run}", workspace_path(workspace))
}

pub fn recovery_path(workspace: &Workspace, run: &RunId) -> String {
    format!("{}/recover", run_path(workspace, run))
}

/// The page of the plans of a pull request's commit.
pub fn commit_path(commit: &str) -> String {
    format!("app/git/commits/{commit}")
}
