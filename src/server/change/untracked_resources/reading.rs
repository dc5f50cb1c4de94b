//! Reads which resources a state has. None of this may run in a transaction.

use bytes::Bytes;
use tokio::task::spawn_blocking;

use crate::server::base::{Context, Download, Failure, Result, StateVersionId};
use crate::server::model::{Inventory, Unreadable};

pub(super) async fn open(context: &Context, version: &StateVersionId) -> Result<Download> {
    let blob = context.store.read().state_version(version).await?.blob;
    context.store.blobs().get(&blob.ok_or_else(|| Failure::not_found("state file"))?).await
}

/// Reads a stored state's resources. Where there is no state, there are none.
pub async fn stored_inventory(
    context: &Context,
    version: Option<&StateVersionId>,
) -> Result<Inventory, Unreadable> {
    let Some(version) = version else { return Ok(Inventory::default()) };
    let read = async { open(context, version).await?.parse(Inventory::read).await };
    read.await.unwrap_or_else(|failure| Err(Unreadable::Storage(failure)))
}

/// Like [`stored_inventory`], for a state in memory.
pub async fn inventory_of(state: Option<Bytes>) -> Result<Inventory, Unreadable> {
    let Some(state) = state else { return Ok(Inventory::default()) };
    let read = spawn_blocking(move || Inventory::read(state.as_ref())).await;
    read.unwrap_or_else(|error| Err(Unreadable::Storage(Failure::storage(error))))
}
