//! Translates a log for a stock CLI.
//!
//! The stored log is the engine's text. No CLI prints that as it is: with a `cloud` block it takes
//! a line of JSON for a message, with `backend "remote"` it takes `[bold]` for a style, and it
//! passes colours on in spite of `-no-color`. So each is sent a translation, which it reads by its
//! own offsets. A log must therefore translate to the same bytes every time.

mod dialects;
#[cfg(test)]
mod tests;

use dialects::{Line, Writer};

use crate::logs::Section;
use crate::protocol::{ETX, STX};
use crate::server::model::Drawing;

pub use dialects::Dialect;

/// A longer line is translated in parts.
const PART_BYTES: usize = 16 << 10;

/// A place in the stored log, and the same place in its translation.
#[derive(Clone, Copy, Default)]
pub struct Position {
    pub stored: u64,
    pub translated: u64,
    section: Section,
    writer: Writer,
    is_mid_line: bool,
}

impl Position {
    /// Translates the next line of `log`, which begins here, and moves past it. `None` if that takes
    /// more of the log, or a decision on who draws the plan.
    pub fn advance(&mut self, log: &[u8], dialect: Dialect, drawing: Drawing) -> Option<Vec<u8>> {
        let (mut next, mut out) = (*self, Vec::new());
        let length = match *log.first()? {
            frame @ (STX | ETX) => {
                next.writer.close(&mut out);
                out.push(frame);
                1
            }
            _ => {
                let (length, is_last_part) = next_part(log)?;
                let line = Line::new(&log[..length], !self.is_mid_line, is_last_part);
                if line.is_first_part && dialect == Dialect::Messages {
                    next.section = self.section.after(&line.plain);
                }
                next.is_mid_line = !is_last_part;
                match drawing {
                    Drawing::Undecided if next.section.is_drawing() => return None,
                    Drawing::ByCli if next.section.is_drawing() => {}
                    _ => next.writer.write(&line, dialect, &mut out),
                }
                length
            }
        };
        next.stored += length as u64;
        next.translated += out.len() as u64;
        *self = next;
        Some(out)
    }
}

/// How long the next part is, and whether it ends its line.
fn next_part(log: &[u8]) -> Option<(usize, bool)> {
    match memchr::memchr2(b'\n', ETX, &log[..log.len().min(PART_BYTES)]) {
        Some(end) => Some((end + usize::from(log[end] == b'\n'), true)),
        None if log.len() < PART_BYTES => None,
        None => {
            let begins_character = |index: &usize| log[*index] & 0xc0 != 0x80;
            let cut = (PART_BYTES - 4..PART_BYTES).rev().find(begins_character);
            Some((cut.unwrap_or(PART_BYTES), false))
        }
    }
}
