//! Serves a stock CLI its translation of a log.

use tokio::time::Instant;

use super::Control;
use crate::protocol::{Phase, RunId};
use crate::server::cli_log::Dialect;
use crate::server::failure::Result;
use crate::server::notifier::{Topic, woken};
use crate::server::settings::LONGEST_HOLD;
use crate::server::store::Drawing;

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
}
