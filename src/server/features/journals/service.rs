//! Appends to a journal. The caller decides who may.

use crate::journal::MAX_JOURNAL_BYTES;
use crate::protocol::{APPLY_UNDER_WAY, JOURNAL_COVERED, RunId};
use crate::server::base::{Context, Db, Failure, Result};
use crate::server::change::Change;
use crate::server::model::{JobRecord, JobStage, Lock, Run, Status};

/// How many bytes of the apply's journal the server has had, or `None` if it needs none of them.
pub async fn received(db: &mut Db, job: &JobRecord) -> Result<Option<u64>> {
    if let Some(size) = db.open_journal_size(&job.run).await? {
        return Ok(Some(size));
    }
    // A replica of an earlier release opens no journal when it hands out an apply.
    let lacks_some =
        job.stage != JobStage::Reported || db.run(&job.run).await?.progress.journal_incomplete;
    Ok(lacks_some.then_some(0))
}

/// Appends for an apply that is under way, and returns false if it is not. It locks only the journal,
/// so it waits for no change to the workspace.
pub async fn append_under_lease(
    context: &Context,
    job: &JobRecord,
    offset: u64,
    chunk: &[u8],
) -> Result<bool> {
    let mut db = context.store.write().await?;
    let Some(size) = db.lock_journal(&job.run).await? else { return Ok(false) };
    // Whoever ends the apply locks the journal too, and so has seen every append before this check.
    if !db.job(&job.id).await?.is_leased() {
        return Ok(false);
    }
    let new = news(size, offset, chunk)?;
    if !new.is_empty() {
        db.extend_journal(&job.run, size, new).await?;
    }
    db.commit().await.map(|()| true)
}

/// Adds what is new in `chunk`, which begins `offset` bytes into the journal, and returns how many
/// bytes that was. If the apply has ended, the workspace is marked as in need of a recovery.
pub async fn append(
    change: &mut Change<'_>,
    job: &JobRecord,
    offset: u64,
    chunk: &[u8],
) -> Result<usize> {
    let run = change.db.run(&job.run).await?;
    if received(&mut change.db, job).await?.is_none() {
        let covered = Failure::conflict(format!("a later state covers the journal of {}", run.id));
        return Err(Failure { code: Some(JOURNAL_COVERED), ..covered });
    }
    change.db.open_journal(&run).await?;
    let size = change.db.lock_journal(&run.id).await?.unwrap_or(0);
    let new = news(size, offset, chunk)?;
    if new.is_empty() {
        return Ok(0);
    }
    if !job.is_leased() {
        require_recoverable(change, &run).await?;
        change.note_late_results(&run.id);
    }
    change.db.extend_journal(&run.id, size, new).await?;
    Ok(new.len())
}

/// The part of `chunk` that a journal of `size` bytes lacks.
fn news(size: u64, offset: u64, chunk: &[u8]) -> Result<&[u8]> {
    if offset.saturating_add(chunk.len() as u64) > MAX_JOURNAL_BYTES {
        return Err(Failure::too_large("the journal", MAX_JOURNAL_BYTES));
    }
    let gap = || Failure::conflict(format!("the journal would have a gap; resume at {size}"));
    let known = size.checked_sub(offset).ok_or_else(gap)?;
    Ok(chunk.get(known as usize..).unwrap_or_default())
}

/// A node removes what the server has taken, so the server takes nothing that it could not offer.
async fn require_recoverable(change: &mut Change<'_>, Run { id, .. }: &Run) -> Result<()> {
    if change.workspace.loss_of(id).is_none() {
        tracing::warn!(run = %id, "a node has more of the journal, which comes too late to be recovered");
        return Err(too_late(id));
    }
    if let Some(Lock::Run { run }) = &change.workspace.lock
        && matches!(change.db.run(run).await?.life.status, Status::ApplyQueued | Status::Applying)
    {
        let refusal = Failure::conflict(format!("{run} is being applied; ask again later"));
        return Err(Failure { code: Some(APPLY_UNDER_WAY), ..refusal });
    }
    Ok(())
}

fn too_late(run: &RunId) -> Failure {
    Failure::conflict(format!(
        "the journal of {run} has records that the server never had, and the workspace has moved \
         on since; look for objects that this apply made and the state lacks, then delete the file"
    ))
}
