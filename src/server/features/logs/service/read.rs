//! Serves a log as it is, or translated for a stock CLI.

use tokio::time::Instant;

use super::positions::Positions;
use super::translation::Dialect;
use crate::protocol::{Phase, RunId};
use crate::server::base::{Context, LONGEST_HOLD, Result, Topic, woken};
use crate::server::model::Drawing;

/// How much of the stored log is translated at a time.
const PIECE_BYTES: usize = 64 << 10;

/// Waits until the translation has bytes at `offset`, or none will ever come.
pub async fn read_cli_log(
    context: &Context,
    id: &RunId,
    phase: Phase,
    dialect: Dialect,
    offset: u64,
    limit: usize,
) -> Result<Vec<u8>> {
    let deadline = Instant::now() + LONGEST_HOLD;
    let mut wake_ups = context.store.notifier().subscribe(Topic::Log(id.clone()));
    let mut db = context.store.read();
    loop {
        // The run is read first: its status is stored together with the log's last bytes.
        let run = db.run(id).await?;
        let drawing = if phase == Phase::Plan { run.drawing() } else { Drawing::AsText };
        let is_coloured = dialect == Dialect::Messages && run.execution.engine_colours;
        let dialect = if is_coloured { Dialect::Coloured } else { dialect };
        let key = (id.clone(), phase, dialect);
        let mut position = context.part::<Positions>().before(&key, offset);
        let mut answer = Vec::new();
        loop {
            let (start, mut passed) = (position.stored, position);
            let piece = db.log_bytes(id, phase, start, PIECE_BYTES).await?;
            while answer.len() < limit {
                let known = offset.saturating_sub(position.translated) as usize;
                let rest = &piece[(position.stored - start) as usize..];
                let Some(bytes) = position.advance(rest, dialect, drawing) else { break };
                answer.extend(bytes.get(known..).unwrap_or_default());
                // A CLI may take only the beginning of an answer.
                if answer.is_empty() {
                    passed = position;
                }
            }
            context.part::<Positions>().remember(key.clone(), passed);
            if !answer.is_empty() || position.stored == start || piece.len() < PIECE_BYTES {
                break;
            }
        }
        answer.truncate(limit);
        let has_ended = run.life.has_ended_log(phase) && drawing != Drawing::Undecided;
        if !answer.is_empty() || has_ended || !woken(&mut wake_ups, deadline).await {
            return Ok(answer);
        }
    }
}

/// Waits until there are bytes at `offset`, or none will ever come.
pub async fn read_log(
    context: &Context,
    run: &RunId,
    phase: Phase,
    offset: u64,
    limit: usize,
) -> Result<Vec<u8>> {
    let deadline = Instant::now() + LONGEST_HOLD;
    let mut wake_ups = context.store.notifier().subscribe(Topic::Log(run.clone()));
    let mut db = context.store.read();
    loop {
        // The status is read first: it is stored together with the log's last bytes.
        let ended = db.run(run).await?.life.has_ended_log(phase);
        let bytes = db.log_bytes(run, phase, offset, limit).await?;
        if !bytes.is_empty() || ended || !woken(&mut wake_ups, deadline).await {
            return Ok(bytes);
        }
    }
}

/// Returns up to `limit` bytes from `offset`, and waits for none.
pub async fn stored_bytes(
    context: &Context,
    run: &RunId,
    phase: Phase,
    offset: u64,
    limit: usize,
) -> Result<Vec<u8>> {
    context.store.read().log_bytes(run, phase, offset, limit).await
}

pub async fn stored_length(context: &Context, run: &RunId, phase: Phase) -> Result<u64> {
    Ok(context.store.read().log_end(run, phase).await?.length)
}
