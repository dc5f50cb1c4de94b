//! Reads and replays what an apply has left in storage. None of this may run in a transaction.

use bytes::Bytes;
use futures_util::TryStreamExt;
use tokio::task::spawn_blocking;

use crate::journal::{Replay, replay};
use crate::problem::Problem;
use crate::protocol::RunId;
use crate::server::base::{Context, Download, Failure, Result, StateVersionId};
use crate::server::model::{Inventory, Unreadable};

async fn open(context: &Context, version: &StateVersionId) -> Result<Download> {
    let blob = context.store.read().state_version(version).await?.blob;
    context.store.blobs().get(&blob.ok_or_else(|| Failure::not_found("state file"))?).await
}

/// Reads a state's whole file into memory.
pub async fn read_state(context: &Context, version: &StateVersionId) -> Result<Bytes> {
    let Download { size, mut bytes } = open(context, version).await?;
    let mut file = Vec::with_capacity(size as usize);
    while let Some(chunk) = bytes.try_next().await.map_err(Failure::storage)? {
        file.extend_from_slice(&chunk);
    }
    Ok(file.into())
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

/// Replays the run's journal onto `state`. Returns `None` if the run has no journal.
pub async fn replay_journal(
    context: &Context,
    run: &RunId,
    state: Option<Bytes>,
    serial: u64,
) -> Result<Option<Replay>, Problem> {
    let Some(journal) = context.store.read().journal(run).await? else { return Ok(None) };
    let replayed = spawn_blocking(move || replay(&journal, state.as_deref(), serial)).await;
    // The text of a panic might quote the journal.
    replayed.map_err(|_| Problem::new("its replay failed"))?.map(Some)
}
