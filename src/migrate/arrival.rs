//! This server's side of a move: it holds a workspace, takes its states, and lets it go.

use std::fs::File;

use jiff::Timestamp;
use reqwest::Method;
use serde_json::json;

use super::files::nameless_file;
use crate::client::{Api, Resource, StateFile};
use crate::net::{Repeat, download, with_retries};
use crate::problem::{Explain, Problem, Result};
use crate::protocol::MAX_STATE_BYTES;

/// Where a held workspace's original is. It is empty for any other workspace.
pub(super) fn held_for(workspace: &Resource) -> &str {
    workspace.text("awaits-cut-over-from")
}

/// From now on the workspace can only plan.
pub(super) async fn hold(api: &Api, workspace: &str, from: &str) -> Result<()> {
    let route = ["workspaces", workspace, "actions", "await-cut-over"];
    api.change(Method::POST, &route, json!({"attributes": {"from": from}})).await.map(drop)
}

/// Ends the hold, provided that the current state has this checksum.
pub(super) async fn let_go(api: &Api, workspace: &str, md5: Option<&str>) -> Result<()> {
    let route = ["workspaces", workspace, "actions", "cut-over"];
    api.change(Method::POST, &route, json!({"attributes": {"md5": md5}})).await.map(drop)
}

/// Ends a hold on a person's word that nothing else applies this state any more.
pub(crate) async fn release(api: &Api, name: &str) -> Result<()> {
    let workspace = api.workspace(name).await?;
    if held_for(&workspace).is_empty() {
        return Err(Problem::new(format!("{name} awaits no cut-over")));
    }
    let current = newest_state(api, &workspace.id).await?;
    let_go(api, &workspace.id, current.as_ref().map(|it| it.text("md5"))).await
}

/// The newest of a held workspace's states is its current one.
pub(super) async fn newest_state(api: &Api, workspace: &str) -> Result<Option<Resource>> {
    let newest = api.items(&["workspaces", workspace, "state-versions"], &[], 1).await?.pop();
    newest.map(Resource::of).transpose()
}

/// A state's place in the history of its original.
pub(super) struct Origin {
    pub id: String,
    pub created_at: Timestamp,
    pub order: u64,
}

pub(super) async fn send_state(
    api: &Api,
    workspace: &str,
    origin: &Origin,
    state: &StateFile,
) -> Result<()> {
    let (time, order) = (origin.created_at.to_string(), origin.order.to_string());
    let query = [
        ("original", origin.id.as_str()),
        ("created-at", &time),
        ("order", &order),
        ("md5", &state.stamp.md5),
    ];
    let route = ["workspaces", workspace, "copied-states"];
    api.post_file(&route, &query, Some((&state.file, state.size))).await.map(drop)
}

pub(super) async fn read_state(file: File) -> Result<StateFile> {
    tokio::task::spawn_blocking(|| StateFile::of(file)).await?
}

/// Downloads the current state from this server, and fails unless it is `original` byte for byte.
pub(super) async fn compare(api: &Api, workspace: &str, original: &StateFile) -> Result<()> {
    let current = api.read(&["workspaces", workspace, "current-state-version"]).await?;
    let (url, (file, path)) = (current.text("hosted-state-download-url"), nameless_file()?);
    let attempt = || download(api.http.get(url), &path, MAX_STATE_BYTES);
    with_retries(api.patience, Repeat::Idempotent, attempt)
        .await
        .explain("cannot read the copy back")?;
    let (ours, theirs) = (read_state(file).await?.stamp.md5, &original.stamp.md5);
    if ours == *theirs {
        return Ok(());
    }
    Err(Problem::new(format!("the state's checksum is {theirs} at the source, and {ours} here"))
        .hint("repeat the command; if that does not help, delete the copy and make it again"))
}
