//! Secrets that the engine breaks across two lines.
//!
//! The engine wraps diagnostics at spaces, so words that could start a secret are held back until
//! the next line. It also passes on a provisioner's unfinished line, under a prefix, as soon as the
//! program pauses. The rest of that line may come much later or never, so there the start of a
//! secret is masked at once.

use std::collections::VecDeque;
use std::ops::Range;

use super::dictionary::{MAX_PIECE_BYTES, MIN_PIECE_BYTES, Sorted};

/// Ends `ADDRESS (local-exec):` and `ADDRESS (remote-exec):`.
const PROVISIONER: &[u8] = b"-exec):";
const MAX_PREFIX_BYTES: usize = 1024;
/// How many provisioners are tracked at once.
const MAX_SOURCES: usize = 256;

/// A provisioner's prefix, or nothing for any other line.
type Source = Vec<u8>;

#[derive(Default)]
pub struct WrappedSecrets {
    /// The current line, or only the end of a long one, and its position in the stream.
    line: Vec<u8>,
    start: u64,
    /// The source of a long line whose beginning has already been processed and dropped.
    long_line_of: Option<Source>,
    open: VecDeque<Open>,
}

/// The possible start of a secret, with which a source's last line ended.
#[derive(Default)]
struct Open {
    source: Source,
    begun: Vec<u8>,
    /// Where `begun` is in the stream, while it has been neither shown nor hidden.
    held: Vec<Range<u64>>,
}

impl WrappedSecrets {
    /// Takes the next bytes, and reports positions in the stream to hide.
    pub fn read(&mut self, bytes: &[u8], secrets: &Sorted, hide: &mut impl FnMut(Range<u64>)) {
        let mut from = 0;
        for newline in memchr::memchr_iter(b'\n', bytes) {
            self.line.extend_from_slice(&bytes[from..newline]);
            self.end_line(secrets, hide);
            self.start += self.line.len() as u64 + 1;
            self.line.clear();
            from = newline + 1;
        }
        self.line.extend_from_slice(&bytes[from..]);
        if self.line.len() > 2 * MAX_PREFIX_BYTES {
            self.long_line_of = Some(self.begin_line(secrets, hide).0.source);
            let done = self.line.len() - MAX_PIECE_BYTES;
            self.line.drain(..done);
            self.start += done as u64;
        }
    }

    pub fn finish(&mut self, secrets: &Sorted, hide: &mut impl FnMut(Range<u64>)) {
        self.begin_line(secrets, hide);
    }

    /// The first position that may yet turn out to be part of a secret.
    pub fn undecided(&self) -> Option<u64> {
        let line = (!self.open.is_empty() && self.long_line_of.is_none()).then_some(self.start);
        self.open.iter().flat_map(|open| &open.held).map(|range| range.start).chain(line).min()
    }

    /// Hides a secret that this line completes. Returns what the line's source had open, and the
    /// offset of the line's text after its margin.
    fn begin_line(&mut self, secrets: &Sorted, hide: &mut impl FnMut(Range<u64>)) -> (Open, usize) {
        if let Some(source) = self.long_line_of.take() {
            return (Open { source, ..Open::default() }, 0);
        }
        let (source, margin) = source_and_margin(&self.line);
        let found = self.open.iter().position(|open| open.source == source);
        let Some(open) = found.and_then(|index| self.open.remove(index)) else {
            return (Open { source: source.to_vec(), ..Open::default() }, margin);
        };
        let text = &self.line[margin..self.line.len().min(margin + MAX_PIECE_BYTES)];
        let at = self.start + margin as u64;
        for gap in gaps(source) {
            let lead = open.begun.len() + gap.len();
            secrets.find(&[&open.begun, *gap, text].concat(), |piece| {
                if piece.start < open.begun.len() && piece.end > lead {
                    open.held.iter().cloned().for_each(&mut *hide);
                    hide(at..at + (piece.end - lead) as u64);
                }
            });
        }
        (open, margin)
    }

    fn end_line(&mut self, secrets: &Sorted, hide: &mut impl FnMut(Range<u64>)) {
        let (mut open, margin) = self.begin_line(secrets, hide);
        let text = &self.line[margin.max(self.line.len().saturating_sub(MAX_PIECE_BYTES))..];
        let is_provisioner = !open.source.is_empty();
        if text.is_empty() && !is_provisioner {
            return;
        }
        let gaps = if open.begun.is_empty() { &[&b""[..]] } else { gaps(&open.source) };
        let wrap: &[u8] = if is_provisioner { b"" } else { b" " };
        let tails = gaps.iter().filter_map(|gap| {
            let joined = [&open.begun, *gap, text, wrap].concat();
            let start = secrets.unfinished(&joined)?;
            Some(joined[start..joined.len() - wrap.len()].to_vec())
        });
        let Some(tail) = tails.max_by_key(Vec::len).filter(|tail| !tail.is_empty()) else { return };
        let end = self.start + self.line.len() as u64;
        let in_this_line = end - tail.len().min(text.len()) as u64..end;
        if !is_provisioner {
            open.held.retain(|_| tail.len() > text.len());
            open.held.drain(..open.held.len().saturating_sub(MAX_PIECE_BYTES));
            open.held.push(in_this_line);
        } else if tail.len() >= MIN_PIECE_BYTES && !text.is_empty() {
            hide(in_this_line);
        }
        self.open.truncate(MAX_SOURCES - 1);
        self.open.push_front(Open { begun: tail, ..open });
    }
}

/// The spaces that the engine may have dropped where it broke a line.
fn gaps(source: &[u8]) -> &'static [&'static [u8]] {
    if source.is_empty() { &[b" ", b"  "] } else { &[b"", b" ", b"  "] }
}

fn source_and_margin(line: &[u8]) -> (&[u8], usize) {
    let head = &line[..line.len().min(MAX_PREFIX_BYTES)];
    let plain = skip_colours(head);
    let (source, rest) = match memchr::memmem::find(plain, PROVISIONER) {
        Some(at) => (&plain[..at], skip_colours(&plain[at + PROVISIONER.len()..])),
        None => (&[][..], skip_colours(plain.strip_prefix("│".as_bytes()).unwrap_or(plain))),
    };
    (source, head.len() - skip_colours(rest.strip_prefix(b" ").unwrap_or(rest)).len())
}

fn skip_colours(mut text: &[u8]) -> &[u8] {
    while let Some(code) = text.strip_prefix(b"\x1b[") {
        let length = code.iter().take_while(|byte| byte.is_ascii_digit() || **byte == b';').count();
        let Some(rest) = code[length..].strip_prefix(b"m") else { break };
        text = rest;
    }
    text
}
