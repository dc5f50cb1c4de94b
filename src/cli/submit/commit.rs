//! Tells the server from which commit a folder was submitted.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::client::{Api, Resource};
use crate::problem::Result;

/// The checkout's commit, with `-dirty` if a file is changed or not tracked.
pub fn of(folder: &Path) -> Option<String> {
    let git = |words: [&str; 2]| {
        let output = Command::new("git")
            .arg("-C")
            .arg(folder)
            .arg("--no-optional-locks")
            .args(words)
            .output()
            .ok()?;
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
    };
    let commit = git(["rev-parse", "HEAD"])?;
    Some(if git(["status", "--porcelain"])?.is_empty() { commit } else { commit + "-dirty" })
}

/// A server of an earlier release refuses the commit, and is asked again without it.
pub async fn create_run(api: &Api, mut data: Value) -> Result<Resource> {
    let created = api.create(&["runs"], data.clone()).await;
    let names_commit = |text: &str| text.contains("422") && text.contains("commit`");
    if created.as_ref().is_err_and(|problem| names_commit(problem.message()))
        && data["attributes"].as_object_mut().and_then(|all| all.remove("commit")).is_some()
    {
        return api.create(&["runs"], data).await;
    }
    created
}
