//! Serves a stock CLI its translation of a log.

use tokio::time::Instant;

use super::translation::Dialect;
use crate::protocol::{JobId, MAX_LOG_BYTES, Phase, RunId};
use crate::server::base::{Control, Failure, LONGEST_HOLD, Result, Topic, woken};
use crate::server::change::Piece;
use crate::server::model::{Drawing, require_lease};

/// How much of the stored log is translated at a time.
const PIECE_BYTES: usize = 64 << 10;

impl Control {
    /// Waits until the translation has bytes at `offset`, or none will ever come.
    pub async fn read_cli_log(
        &self,
        id: &RunId,
        phase: Phase,
        dialect: Dialect,
        offset: u64,
        limit: usize,
    ) -> Result<Vec<u8>> {
        let deadline = Instant::now() + LONGEST_HOLD;
        let mut news = self.store.notifier().subscribe(Topic::Log(id.clone()));
        let mut db = self.store.read();
        loop {
            // The run is read first: its status is stored together with the log's last bytes.
            let run = db.run(id).await?;
            let drawing = if phase == Phase::Plan { run.drawing() } else { Drawing::AsText };
            let is_coloured = dialect == Dialect::Messages && run.execution.engine_colours;
            let dialect = if is_coloured { Dialect::Coloured } else { dialect };
            let key = (id.clone(), phase, dialect);
            let mut position = self.log_positions.before(&key, offset);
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
                self.log_positions.remember(key.clone(), passed);
                if !answer.is_empty() || position.stored == start || piece.len() < PIECE_BYTES {
                    break;
                }
            }
            answer.truncate(limit);
            let has_ended = run.life.has_ended_log(phase) && drawing != Drawing::Undecided;
            if !answer.is_empty() || has_ended || !woken(&mut news, deadline).await {
                return Ok(answer);
            }
        }
    }

    /// Adds what is new in `chunk`, which begins `offset` bytes into the agent's log, or at its end.
    pub async fn append_log(&self, job: &JobId, offset: Option<u64>, chunk: &[u8]) -> Result<()> {
        let (mut change, mut job) = self.change_job(job).await?;
        let received = job.log_received;
        let Some(known) = received.checked_sub(offset.unwrap_or(received)) else {
            return Err(Failure::conflict(format!(
                "the log would have a gap; resume at {received}"
            )));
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

    /// Waits until there are bytes at `offset`, or none will ever come.
    pub async fn read_log(
        &self,
        run: &RunId,
        phase: Phase,
        offset: u64,
        limit: usize,
    ) -> Result<Vec<u8>> {
        let deadline = Instant::now() + LONGEST_HOLD;
        let mut news = self.store.notifier().subscribe(Topic::Log(run.clone()));
        let mut db = self.store.read();
        loop {
            // The status is read first: it is stored together with the log's last bytes.
            let ended = db.run(run).await?.life.has_ended_log(phase);
            let bytes = db.log_bytes(run, phase, offset, limit).await?;
            if !bytes.is_empty() || ended || !woken(&mut news, deadline).await {
                return Ok(bytes);
            }
        }
    }
}
