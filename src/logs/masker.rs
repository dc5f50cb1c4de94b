//! Replaces secrets in text and in streams.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::dictionary::Dictionary;
use super::seams::Seams;
use super::{forms, url_password};

const MASK: &[u8] = b"***";

/// The values that no log may show. Clones share one set.
#[derive(Clone, Default)]
pub struct Secrets(Arc<Mutex<Dictionary>>);

impl Secrets {
    /// Masks a value from now on, unless it is shorter than four bytes once trimmed.
    pub fn add(&self, secret: &str) {
        forms::learn(&mut self.0.lock(), secret);
    }

    pub fn mask(&self, text: &str) -> String {
        let mut masker = Masker::new(self.clone());
        // A piece of a long secret may end inside a character.
        String::from_utf8_lossy(&masker.release(text.as_bytes(), true)).into_owned()
    }
}

/// Masks a stream. The result does not depend on how the stream is cut into writes.
pub struct Masker {
    secrets: Secrets,
    /// Bytes that may yet turn out to be the start of a secret.
    pending: Vec<u8>,
    /// How many bytes came before `pending`.
    released: u64,
    seams: Seams,
    /// Ranges of `pending` that are already known to be secret.
    carried: Vec<Range<usize>>,
    /// Whether the last thing put out was a mask, which then stands for what touches it too.
    in_mask: bool,
}

impl Masker {
    pub fn new(secrets: Secrets) -> Self {
        let (pending, carried) = (Vec::new(), Vec::new());
        Self { secrets, pending, released: 0, seams: Seams::default(), carried, in_mask: false }
    }

    /// Returns what is now safe to show.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.release(bytes, false)
    }

    pub fn finish(&mut self) -> Vec<u8> {
        self.release(&[], true)
    }

    fn release(&mut self, new: &[u8], at_end: bool) -> Vec<u8> {
        self.pending.extend_from_slice(new);
        let (decided, hidden) = self.search(new, at_end);
        let mut out = Vec::with_capacity(decided);
        let mut done = 0;
        for range in hidden {
            if range.start < decided {
                self.show(done..range.start, &mut out);
                if !std::mem::replace(&mut self.in_mask, true) {
                    out.extend_from_slice(MASK);
                }
                done = done.max(range.end);
            }
            if range.end > decided {
                self.carried.push(range.start.saturating_sub(decided)..range.end - decided);
            }
        }
        self.show(done..decided, &mut out);
        self.pending.drain(..decided);
        self.released += decided as u64;
        out
    }

    fn show(&mut self, range: Range<usize>, out: &mut Vec<u8>) {
        if !range.is_empty() {
            out.extend_from_slice(&self.pending[range]);
            self.in_mask = false;
        }
    }

    /// How much of `pending` no later byte can change, and the secrets that start there, in order.
    fn search(&mut self, new: &[u8], at_end: bool) -> (usize, Vec<Range<usize>>) {
        let text = self.pending.as_slice();
        let mut dictionary = self.secrets.0.lock();
        let dictionary = dictionary.sorted();
        let mut hidden = std::mem::take(&mut self.carried);
        let index = |position: u64| position.saturating_sub(self.released) as usize;
        let mut hide = |range: Range<u64>| hidden.push(index(range.start)..index(range.end));
        self.seams.read(new, &dictionary, &mut hide);
        if at_end {
            self.seams.finish(&dictionary, &mut hide);
        }
        let mut passwords = Vec::new();
        let open_url = url_password::find(text, |url, password| passwords.push((url, password)));
        let decided = match at_end {
            true => None,
            false => [open_url, dictionary.unfinished(text), self.seams.undecided().map(index)]
                .into_iter()
                .flatten()
                .min(),
        };
        let decided = decided.unwrap_or(text.len());

        hidden.extend(passwords.into_iter().filter(|(url, _)| *url < decided).map(|(_, at)| at));
        dictionary.find(text, |range| hidden.extend((range.start < decided).then_some(range)));
        hidden.sort_by_key(|range| range.start);
        (decided, hidden)
    }
}

#[cfg(test)]
mod tests;
