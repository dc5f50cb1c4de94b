//! A phase's log: the agent's bytes, framed for the CLI, between the server's own lines.

use super::transaction::Change;
use crate::protocol::{ETX, Phase, RunId, STX};
use crate::server::base::Result;

pub enum Piece<'a> {
    Bytes(&'a [u8]),
    Line(&'a str),
    End,
}

impl Change<'_> {
    /// Appends to a phase's log, and starts the log if it is empty.
    pub async fn write_log(&mut self, run: &RunId, phase: Phase, piece: Piece<'_>) -> Result<()> {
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
        // The CLI treats an answer that holds only STX as empty, and sleeps.
        if bytes == [STX] {
            return Ok(());
        }
        self.db.extend_log(run, phase, &end, &bytes).await
    }

    /// Adds a line of the server's own.
    pub async fn log_line(&mut self, run: &RunId, phase: Phase, line: &str) -> Result<()> {
        self.write_log(run, phase, Piece::Line(line)).await
    }

    pub async fn close_log(&mut self, run: &RunId, phase: Phase) -> Result<()> {
        self.write_log(run, phase, Piece::End).await
    }
}
