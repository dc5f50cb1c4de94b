//! Counts the resources of a state, which its workspace shows.

use super::read::current_state;
use crate::server::base::{BlobId, Context, Result};
use crate::server::change::Change;
use crate::server::model::{Inventory, Unreadable, Workspace};

/// Returns `None` for a state that only an engine can read.
pub async fn count_resources(context: &Context, file: &BlobId) -> Result<Option<u64>> {
    match context.store.blobs().get(file).await?.parse(Inventory::read).await? {
        Err(Unreadable::Storage(failure)) => Err(failure),
        inventory => Ok(inventory.ok().map(|inventory| inventory.count())),
    }
}

/// Counts the current states that an earlier release has stored. A failure waits for the next start.
pub async fn count_earlier_states(context: &Context) {
    let all = context.store.read().all_workspaces().await.unwrap_or_default();
    for workspace in
        all.iter().filter(|it| it.current_state.is_some() && it.resource_count.is_none())
    {
        if let Err(failure) = count_current_state(context, workspace).await {
            tracing::warn!("cannot count the resources of {}: {failure}", workspace.name);
        }
    }
}

async fn count_current_state(context: &Context, seen: &Workspace) -> Result<()> {
    let Some(file) = current_state(context, seen).await?.blob else { return Ok(()) };
    let Some(count) = count_resources(context, &file).await? else { return Ok(()) };
    let mut change = Change::begin(context, &seen.id).await?;
    if change.workspace.current_state == seen.current_state {
        change.workspace.resource_count = Some(count);
    }
    change.commit().await.map(drop)
}
