//! Replaces secrets in text and in streams.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::dictionary::{Dictionary, MAX_PIECE_BYTES, MIN_PIECE_BYTES};
use super::layout::Layout;
use super::wrapped_secrets::WrappedSecrets;
use super::{forms, parts, url_password};
use crate::hcl::{Expression, check_constant, without_bom};

const MASK: &[u8] = b"***";

/// If a value has more parts than this, their variations and digests are not masked.
const MAX_VARIED_PARTS: usize = 1000;

/// A longer secret is unlikely to be part of a resource's address.
const MAX_NAME_BYTES: usize = 32;

/// The values that no log may show. Clones share one set.
#[derive(Clone, Default)]
pub struct Secrets(Arc<Mutex<Known>>);

#[derive(Default)]
struct Known {
    dictionary: Dictionary,
    /// The digest of each part already learnt, since a job adds the same values many times.
    parts: HashSet<[u8; 32]>,
    layout: Layout,
    has_short_secret: bool,
}

impl Known {
    fn learn(&mut self, secret: &str) {
        let lengths = MIN_PIECE_BYTES..=MAX_NAME_BYTES;
        self.has_short_secret |= secret.lines().any(|line| lengths.contains(&line.trim().len()));
        forms::learn(&mut self.dictionary, secret);
    }
}

impl Secrets {
    /// Masks a value from now on, unless it is shorter than four bytes once trimmed.
    pub fn add(&self, secret: &str) {
        let mut known = self.0.lock();
        known.layout.note_word(secret.trim(), false);
        known.learn(secret);
    }

    /// Masks a provider's credential, and the keys inside it. Its other parts, such as a project's
    /// name, appear all over a plan and stay visible.
    pub(crate) fn add_credential(&self, value: &str) {
        self.add(value);
        let is_key = |part: &&String| *part != value && forms::random_words(part).next().is_some();
        let parts = parts::of_text(value);
        let named = parts::surely_secret(value, &parts);
        let named = named.iter().filter(|part| *part != value.trim());
        parts.iter().filter(is_key).chain(named).for_each(|part| self.add(part));
    }

    /// Masks a variable's string value, with its parts and their usual variations.
    pub(crate) fn add_value(&self, value: &str) {
        self.add_parts(value, parts::of_text(value));
        // The parts are trimmed, but a configuration would hash the value with its white space.
        forms::learn_digests(&mut self.0.lock().dictionary, value);
    }

    /// Does what [`Self::add_value`] does, for each string in an expression.
    pub(crate) fn add_expression(&self, value: Expression) {
        self.add_parts(value.source(), parts::of_expression(value));
        // The engine quotes the source when it refuses it, escapes and all.
        let source = value.source().trim().trim_matches('"');
        // A short number is not masked as a part, but here it is the whole value.
        if source.contains('\\') || source.parse::<f64>().is_ok() {
            self.add(source);
        }
    }

    /// Masks a value's source if the engine will refuse it, as it does a password without quotes.
    pub(crate) fn add_if_refused(&self, value: Expression) {
        let source = without_bom(value.source()).trim();
        if !value.is_json() && check_constant(source).is_err() {
            self.add(source);
            // The engine underlines a part of the line that it quotes, and so cuts it in pieces.
            source.split(|c: char| !c.is_alphanumeric()).for_each(|word| self.add(word));
        }
    }

    /// Masks text that the engine may read as a string or as an expression, depending on the
    /// variable's type.
    pub(crate) fn add_untyped(&self, value: &str) {
        self.add_value(value);
        if value.trim_start().starts_with(['{', '[', '"', '(', '<']) {
            self.add_expression(Expression::native(value));
        }
    }

    fn add_parts(&self, source: &str, parts: BTreeSet<String>) {
        let sure = parts::surely_secret(source, &parts);
        let known = &mut *self.0.lock();
        for part in parts.union(&sure) {
            known.layout.note_word(part, !sure.contains(part));
            if !known.parts.insert(Sha256::digest(part).into()) {
                continue;
            }
            known.learn(part);
            if parts.len() <= MAX_VARIED_PARTS {
                forms::learn_variations(&mut known.dictionary, part);
                forms::learn_digests(&mut known.dictionary, part);
            }
        }
    }

    /// Whether any secret is short enough to be part of a name. If not, [`Self::keep_readable`] is
    /// not needed.
    pub(crate) fn may_spell_a_name(&self) -> bool {
        self.0.lock().has_short_secret
    }

    /// Keeps this phrase and the engine's own phrases visible, even where a secret is part of one.
    pub(crate) fn keep_readable(&self, phrase: &str) {
        self.0.lock().layout.add(phrase);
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
    /// The last bytes that came before `pending`.
    before: Vec<u8>,
    wrapped: WrappedSecrets,
    /// Ranges of `pending` that are already known to be secret.
    carried: Vec<Range<usize>>,
    /// Whether the output ends in a mask, into which an adjacent secret is then merged.
    in_mask: bool,
}

impl Masker {
    pub fn new(secrets: Secrets) -> Self {
        let (pending, before, carried) = Default::default();
        let wrapped = WrappedSecrets::default();
        Self { secrets, pending, released: 0, before, wrapped, carried, in_mask: false }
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
        self.before.extend(&self.pending[decided.saturating_sub(MAX_PIECE_BYTES)..decided]);
        self.before.drain(..self.before.len().saturating_sub(MAX_PIECE_BYTES));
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

    /// Returns how many bytes of `pending` no later byte can affect, and the secrets that start
    /// within them, in order.
    fn search(&mut self, new: &[u8], at_end: bool) -> (usize, Vec<Range<usize>>) {
        let text = self.pending.as_slice();
        let Known { dictionary, layout, .. } = &mut *self.secrets.0.lock();
        let dictionary = dictionary.sorted();
        let mut hidden = std::mem::take(&mut self.carried);
        let index = |position: u64| position.saturating_sub(self.released) as usize;
        let mut hide = |range: Range<u64>| hidden.push(index(range.start)..index(range.end));
        self.wrapped.read(new, &dictionary, &mut hide);
        if at_end {
            self.wrapped.finish(&dictionary, &mut hide);
        }
        let mut passwords = Vec::new();
        let open_url = url_password::find(text, |url, password| passwords.push((url, password)));
        let decided = if at_end {
            None
        } else {
            [open_url, dictionary.unfinished(text), self.wrapped.undecided().map(index)]
                .into_iter()
                .flatten()
                .min()
        };
        let decided = decided.unwrap_or(text.len());
        let mut found = Vec::new();
        dictionary.find(text, |range| found.extend((range.start < decided).then_some(range)));
        let decided = layout.spare(&mut found, &self.before, text, at_end).unwrap_or(decided);

        hidden.extend(passwords.into_iter().filter(|(url, _)| *url < decided).map(|(_, at)| at));
        hidden.extend(found.into_iter().filter(|range| range.start < decided));
        hidden.sort_by_key(|range| range.start);
        (decided, hidden)
    }
}

#[cfg(test)]
mod tests;
