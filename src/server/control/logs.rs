//! A phase's log: the agent's bytes, framed for the CLI, between the server's own lines.

use tokio::time::Instant;

use super::Control;
use super::change::Change;
use crate::protocol::{ETX, JobId, MAX_LOG_BYTES, Phase, RunId, STX};
use crate::server::failure::{Failure, Result};
use crate::server::notifier::{Topic, woken};
use crate::server::settings::LONGEST_HOLD;

/// How far back from its end a log is searched for an error that the agent reports.
const TAIL_BYTES: usize = 256 << 10;

enum Piece<'a> {
    Bytes(&'a [u8]),
    Line(&'a str),
    End,
}

impl Change<'_> {
    async fn write_log(&mut self, run: &RunId, phase: Phase, piece: Piece<'_>) -> Result<()> {
        let end = self.db.log_end(run, phase).await?;
        let mut bytes = Vec::new();
        if end.length == 0 {
            bytes.push(STX);
            if phase == Phase::Apply {
                // The CLI drops the first three lines of an apply's log.
                bytes.extend(format!("Outrider\nApply of {run}\n\n").bytes());
            }
        }
        let mid_line = end.last_byte.is_some_and(|byte| byte != b'\n');
        if mid_line && matches!(piece, Piece::Line(_)) {
            bytes.push(b'\n');
        }
        let is_text = |byte: &u8| ![STX, ETX].contains(byte);
        match piece {
            Piece::Bytes(text) => bytes.extend(text.iter().copied().filter(is_text)),
            Piece::Line(text) => bytes.extend(text.bytes().filter(is_text).chain([b'\n'])),
            Piece::End => bytes.push(ETX),
        }
        // The CLI takes an answer that holds only STX for no news, and sleeps.
        if bytes == [STX] {
            return Ok(());
        }
        self.db.extend_log(run, phase, &end, &bytes).await
    }

    /// Adds a line of the server's own.
    pub(super) async fn say(&mut self, run: &RunId, phase: Phase, line: &str) -> Result<()> {
        self.write_log(run, phase, Piece::Line(line)).await
    }

    pub(super) async fn close_log(&mut self, run: &RunId, phase: Phase) -> Result<()> {
        self.write_log(run, phase, Piece::End).await
    }

    /// Whether the end of the log has every line of `text`, whatever was put around them.
    pub(super) async fn log_has(&mut self, run: &RunId, phase: Phase, text: &str) -> Result<bool> {
        let offset = self.db.log_end(run, phase).await?.length.saturating_sub(TAIL_BYTES as u64);
        let tail = self.db.log_bytes(run, phase, offset, TAIL_BYTES).await?;
        let has = |line: &str| memchr::memmem::find(&tail, line.trim().as_bytes()).is_some();
        Ok(text.lines().all(has))
    }
}

impl Control {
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
        super::lease::require(&job)?;
        job.log_received += new.len() as u64;
        if job.log_received > MAX_LOG_BYTES {
            return Err(Failure::too_large("the job's log", MAX_LOG_BYTES));
        }
        change.write_log(&job.run, job.phase, Piece::Bytes(new)).await?;
        change.db.save_job(&job).await?;
        change.commit().await.map(drop)
    }

    /// The run's CLI has got to the apply's log, so the run's status may now decide how it exits.
    pub async fn note_cli_at_apply(&self, run: &RunId) -> Result<()> {
        let (mut change, mut run) = self.change_run(run).await?;
        run.progress.cli_before_apply = false;
        change.db.save_run(&run).await?;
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
