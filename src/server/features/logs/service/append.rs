//! Takes the pieces of a job's log from its agent.

use crate::protocol::{JobId, MAX_LOG_BYTES};
use crate::server::base::{Context, Failure, Result};
use crate::server::change::{Change, Piece};
use crate::server::model::require_lease;

/// Adds what is new in `chunk`, which begins `offset` bytes into the agent's log, or at its end.
pub async fn append_log(
    context: &Context,
    job: &JobId,
    offset: Option<u64>,
    chunk: &[u8],
) -> Result<()> {
    let (mut change, mut job) = Change::of_job(context, job).await?;
    let received = job.log_received;
    let Some(known) = received.checked_sub(offset.unwrap_or(received)) else {
        return Err(Failure::conflict(format!("the log would have a gap; resume at {received}")));
    };
    let new = usize::try_from(known).ok().and_then(|known| chunk.get(known..));
    let Some(new) = new.filter(|new| !new.is_empty()) else { return Ok(()) };
    require_lease(&job)?;
    job.log_received += new.len() as u64;
    if job.log_received > MAX_LOG_BYTES {
        return Err(Failure::too_large("the job's log", MAX_LOG_BYTES));
    }
    change.write_log(&job.run, job.phase, Piece::Bytes(new)).await?;
    change.db.save_job(&job).await?;
    change.commit().await.map(drop)
}
