//! Appends to a journal, and reads it. The caller decides who may.

use crate::journal::MAX_JOURNAL_BYTES;
use crate::protocol::{JOURNAL_COVERED, RunId};
use crate::server::base::{Context, Db, Failure, Result};

/// Returns the run's whole journal, or `None` if it has none.
pub async fn read_journal(context: &Context, run: &RunId) -> Result<Option<Vec<u8>>> {
    context.store.read().journal(run).await
}

/// Adds what is new in `chunk`, which begins `offset` bytes into the journal, and returns how many
/// bytes that was. It locks only the journal, so it waits for no change to the workspace.
pub async fn append_journal(db: &mut Db, run: &RunId, offset: u64, chunk: &[u8]) -> Result<usize> {
    if offset.saturating_add(chunk.len() as u64) > MAX_JOURNAL_BYTES {
        return Err(Failure::too_large("the journal", MAX_JOURNAL_BYTES));
    }
    let Some(size) = db.lock_journal(run).await? else {
        let covered = Failure::conflict(format!("a later state covers the journal of {run}"));
        return Err(Failure { code: Some(JOURNAL_COVERED), ..covered });
    };
    let Some(known) = size.checked_sub(offset) else {
        return Err(Failure::conflict(format!("the journal would have a gap; resume at {size}")));
    };
    let new = chunk.get(known as usize..).unwrap_or_default();
    if !new.is_empty() {
        db.extend_journal(run, size, new).await?;
    }
    Ok(new.len())
}
