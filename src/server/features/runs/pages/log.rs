//! Reads a stored log a piece at a time.

use maud::{Markup, html};

use crate::protocol::{Phase, RunId};
use crate::server::base::{Context, Result};
use crate::server::features::logs;
use crate::server::http::page::ansi::{Painted, Painter};

/// How much of the end of a log a page shows.
const TAIL_BYTES: u64 = 128 << 10;
const PIECE_BYTES: usize = 256 << 10;
/// Where a log is read by lines, longer ones are cut here.
const MAX_LINE_BYTES: usize = 8 << 10;

pub struct Reader {
    context: Context,
    run: RunId,
    phase: Phase,
    pub offset: u64,
    painter: Painter,
}

impl Reader {
    pub fn new(context: &Context, run: &RunId, phase: Phase) -> Self {
        let (context, run) = (context.clone(), run.clone());
        Self { context, run, phase, offset: 0, painter: Painter::default() }
    }

    async fn bytes(&mut self) -> Result<Option<Vec<u8>>> {
        let bytes = logs::service::stored_bytes(
            &self.context,
            &self.run,
            self.phase,
            self.offset,
            PIECE_BYTES,
        )
        .await?;
        self.offset += bytes.len() as u64;
        Ok(Some(bytes).filter(|bytes| !bytes.is_empty()))
    }

    /// Returns the next piece, or `None` at the end of what has been logged so far.
    pub async fn next(&mut self) -> Result<Option<Painted>> {
        Ok(self.bytes().await?.map(|bytes| self.painter.paint(&bytes)))
    }

    /// The end of the log, from the beginning of a line. The reader then stands behind it.
    pub async fn tail(&mut self) -> Result<Markup> {
        let length = logs::service::stored_length(&self.context, &self.run, self.phase).await?;
        let start = length.saturating_sub(TAIL_BYTES);
        self.offset = start;
        let mut bytes = Vec::new();
        while self.offset < length
            && let Some(piece) = self.bytes().await?
        {
            bytes.extend(piece);
        }
        let first_line =
            memchr::memchr(b'\n', &bytes).filter(|end| start > 0 && *end < MAX_LINE_BYTES);
        let shown = &bytes[first_line.map_or(0, |end| end + 1)..];
        Ok(html! {
            @if start > 0 { em { "The beginning is left out here; the plain text has all of it.\n\n" } }
            (self.painter.paint(shown).markup())
        })
    }

    pub async fn for_each_line(mut self, mut take: impl FnMut(Painted)) -> Result<()> {
        let mut line = Vec::new();
        while let Some(bytes) = self.bytes().await? {
            for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
                line.extend(piece.iter().take(MAX_LINE_BYTES - line.len()));
                if piece.ends_with(b"\n") {
                    if !line.ends_with(b"\n") {
                        line.extend("…\n".bytes());
                    }
                    take(self.painter.paint(&line));
                    line.clear();
                }
            }
        }
        Ok(())
    }
}
