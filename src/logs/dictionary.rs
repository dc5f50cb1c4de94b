//! A set of short byte strings, and where they occur in a text.
//!
//! A 1 MB secret makes over a million pieces. An Aho-Corasick automaton would take hundreds of
//! megabytes for them and cannot say whether a text ends in the start of one; a sorted list can.

use std::ops::Range;

pub const MIN_PIECE_BYTES: usize = 4;
pub const MAX_PIECE_BYTES: usize = 255;
const FILTER_BITS: u32 = 23;

#[derive(Default)]
pub struct Dictionary {
    text: Vec<u8>,
    pieces: Vec<Piece>,
    unsorted: bool,
    /// A bit for the hash of each piece's first four bytes. A clear bit rules out a match without a
    /// search.
    filter: Vec<u8>,
}

/// An offset into the dictionary's text, with a length in the lowest byte.
#[derive(Clone, Copy)]
struct Piece(u64);

impl Piece {
    fn of(self, text: &[u8]) -> &[u8] {
        let start = (self.0 >> 8) as usize;
        &text[start..start + usize::from(self.0 as u8)]
    }
}

impl Dictionary {
    /// Adds the given parts of `text`.
    pub fn insert(&mut self, text: &[u8], parts: impl Iterator<Item = Range<usize>>) {
        if self.filter.is_empty() {
            self.filter = vec![0; 1 << (FILTER_BITS - 3)];
        }
        for part in parts {
            debug_assert!(part.len() <= MAX_PIECE_BYTES);
            let Some(head) = text[part.clone()].first_chunk() else { continue };
            let bit = filter_bit(u32::from_be_bytes(*head));
            self.filter[bit >> 3] |= 1 << (bit & 7);
            let start = (self.text.len() + part.start) as u64;
            self.pieces.push(Piece(start << 8 | part.len() as u64));
        }
        self.text.extend_from_slice(text);
        self.unsorted = true;
    }

    /// Readies the dictionary for searching.
    pub fn sorted(&mut self) -> Sorted<'_> {
        if std::mem::take(&mut self.unsorted) {
            let text = &self.text;
            self.pieces.sort_by(|a, b| a.of(text).cmp(b.of(text)));
            self.pieces.dedup_by(|a, b| a.of(text) == b.of(text));
        }
        Sorted(self)
    }
}

pub struct Sorted<'a>(&'a Dictionary);

impl Sorted<'_> {
    /// Reports the longest piece at each position of `haystack`, in order.
    pub fn find(&self, haystack: &[u8], mut found: impl FnMut(Range<usize>)) {
        let filter = self.0.filter.as_slice();
        if filter.is_empty() {
            return;
        }
        let (mut window, mut end) = (0_u32, 0);
        while end < haystack.len() {
            window = window << 8 | haystack[end] as u32;
            end += 1;
            let bit = filter_bit(window);
            if filter[bit >> 3] & 1 << (bit & 7) != 0
                && let Some(start) = end.checked_sub(MIN_PIECE_BYTES)
                && let Some(length) = self.longest_prefix_of(&haystack[start..])
            {
                found(start..start + length);
            }
        }
    }

    /// The first position from which `haystack` could still grow into a piece.
    pub fn unfinished(&self, haystack: &[u8]) -> Option<usize> {
        (haystack.len().saturating_sub(MAX_PIECE_BYTES)..haystack.len()).find(|&start| {
            let tail = &haystack[start..];
            tail.first_chunk().is_none_or(|head| self.may_start_with(*head))
                && self.piece(self.count_up_to(tail)).is_some_and(|next| next.starts_with(tail))
        })
    }

    fn may_start_with(&self, head: [u8; MIN_PIECE_BYTES]) -> bool {
        let bit = filter_bit(u32::from_be_bytes(head));
        self.0.filter.get(bit >> 3).is_some_and(|bits| bits & 1 << (bit & 7) != 0)
    }

    fn longest_prefix_of(&self, mut text: &[u8]) -> Option<usize> {
        while text.len() >= MIN_PIECE_BYTES {
            let nearest = self.piece(self.count_up_to(text).checked_sub(1)?)?;
            if text.starts_with(nearest) {
                return Some(nearest.len());
            }
            // A piece that is a prefix of the text is also a prefix of `nearest`, so only their
            // common prefix need be searched.
            text = &text[..nearest.iter().zip(text).take_while(|(a, b)| a == b).count()];
        }
        None
    }

    fn count_up_to(&self, text: &[u8]) -> usize {
        self.0.pieces.partition_point(|piece| piece.of(&self.0.text) <= text)
    }

    fn piece(&self, index: usize) -> Option<&[u8]> {
        self.0.pieces.get(index).map(|piece| piece.of(&self.0.text))
    }
}

#[inline(always)]
fn filter_bit(head: u32) -> usize {
    ((head as u64 * 0x9e37_79b1) as u32 >> (32 - FILTER_BITS)) as usize
}
