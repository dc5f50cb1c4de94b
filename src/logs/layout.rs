//! The text that lays out a plan, which stays readable though a secret may spell some of it.
//!
//! A reader of `terraform_data.***` can guess the word, so masking it would make the plan
//! unreadable and protect nothing.

use std::collections::HashMap;
use std::ops::Range;

use super::dictionary::{Dictionary, MAX_PIECE_BYTES};
use super::plan_lines::ACTIONS;

/// A longer word is masked even where it looks like the name of an attribute.
const MAX_WORD_BYTES: usize = 12;
const MAX_NAME_BYTES: usize = 64;
const MAX_PADDING_BYTES: usize = 64;

const ENGINE_PHRASES: &[&str] = &[
    "Terraform will perform the following actions:",
    "OpenTofu will perform the following actions:",
    "Terraform used the selected providers to generate the following execution",
    "OpenTofu used the selected providers to generate the following execution",
    "plan. Resource actions are indicated with the following symbols:",
    " detected the following changes made outside of ",
    " will be read during apply",
    " has moved to ",
    " create\n",
    " update in-place",
    " destroy\n",
    " destroy and then create replacement",
    " create replacement and then destroy",
    "# forces replacement",
    "(known after apply)",
    "(sensitive value)",
    " unchanged attribute",
    " unchanged element",
    " unchanged block",
    "Changes to Outputs:",
    "No changes.",
    " to import, ",
    " to add, ",
    " to change, ",
    " to destroy",
    " to forget.",
    ": Refreshing state...",
    ": Creating...",
    ": Modifying...",
    ": Destroying...",
    ": Creation complete after ",
    ": Modifications complete after ",
    ": Destruction complete after ",
    " (local-exec):",
    " (remote-exec):",
    "Apply complete! Resources: ",
    " imported, ",
    " added, ",
    " changed, ",
    " destroyed.",
];

#[derive(Default)]
pub(super) struct Layout {
    /// Unset until a phrase is added, since only a plan's log has a layout.
    phrases: Option<Dictionary>,
    /// The secrets that are plain words, and whether each may stay visible inside a longer word.
    words: HashMap<Vec<u8>, bool>,
}

impl Layout {
    pub fn add(&mut self, phrase: &str) {
        let phrases = self.phrases.get_or_insert_with(|| {
            let mut phrases = Dictionary::default();
            let endings = ACTIONS.iter().map(|(ending, _)| ending);
            ENGINE_PHRASES.iter().chain(endings).for_each(|phrase| insert(&mut phrases, phrase));
            phrases
        });
        insert(phrases, phrase);
    }

    /// Records a secret that is a plain word. A `mere_part` of a value, such as `main`, stays
    /// visible inside a longer word, such as `domain`. A word that was ever recorded as a whole
    /// secret does not.
    pub fn note_word(&mut self, secret: &str, mere_part: bool) {
        if secret.len() <= MAX_WORD_BYTES && secret.bytes().all(|byte| byte.is_ascii_lowercase()) {
            *self.words.entry(secret.into()).or_insert(true) &= mere_part;
        }
    }

    /// Drops from `found`, which are ordered ranges of `text`, those that lie within the layout.
    /// `before` is what preceded `text`. Returns the start of the first range that cannot be judged
    /// without more bytes.
    pub fn spare(
        &mut self,
        found: &mut Vec<Range<usize>>,
        before: &[u8],
        text: &[u8],
        at_end: bool,
    ) -> Option<usize> {
        let phrases = self.phrases.as_mut().filter(|_| !found.is_empty())?.sorted();
        let whole = [before, text].concat();
        let mut spans = Vec::new();
        phrases.find(&whole, |span| spans.push(span));
        let unfinished = phrases.unfinished(&whole).filter(|_| !at_end);
        let (mut spans, mut reach, mut undecided) = (spans.into_iter().peekable(), 0, None);
        found.retain(|range| {
            let word = range.start + before.len()..range.end + before.len();
            while let Some(span) = spans.next_if(|span| span.start <= word.start) {
                reach = reach.max(span.end);
            }
            let is_part = self.words.get(&whole[word.clone()]) == Some(&true);
            let is_inside = if is_part { is_in_longer_word(&whole, &word) } else { Some(false) };
            let answers = [is_in_attribute_name(&whole, &word), is_inside];
            if word.end <= reach || answers.contains(&Some(true)) {
                return false;
            }
            if (!at_end && answers.contains(&None))
                || unfinished.is_some_and(|start| start <= word.start)
            {
                undecided.get_or_insert(range.start);
            }
            true
        });
        undecided
    }
}

fn insert(phrases: &mut Dictionary, phrase: &str) {
    if phrase.len() <= MAX_PIECE_BYTES {
        phrases.insert(phrase.as_bytes(), std::iter::once(0..phrase.len()));
    }
}

/// Whether `word` is part of a longer word. `None` if the text ends too early to tell.
fn is_in_longer_word(text: &[u8], word: &Range<usize>) -> Option<bool> {
    // Require two letters: a single one may be the end of a colour code or of an escape such as
    // `\n`.
    let before = text[..word.start].last_chunk::<2>();
    if before.is_some_and(|pair| pair.iter().all(u8::is_ascii_lowercase)) {
        return Some(true);
    }
    text.get(word.end).map(u8::is_ascii_lowercase)
}

/// Whether `word` is in an attribute's name, as in `+ admin_user = …` or `+ admin {`. `None` if the
/// text ends too early to tell.
fn is_in_attribute_name(text: &[u8], word: &Range<usize>) -> Option<bool> {
    let is_letter = |byte: &u8| byte.is_ascii_lowercase() || *byte == b'_';
    if word.len() > MAX_WORD_BYTES || !text[word.clone()].iter().all(is_letter) {
        return Some(false);
    }
    let in_name = |byte: &&u8| is_letter(byte) || byte.is_ascii_digit();
    let head = text[..word.start].iter().rev().take(MAX_NAME_BYTES).take_while(in_name).count();
    let margins: [&[u8]; 6] = [b"    ", b"  + ", b"  - ", b"  ~ ", b"[0m ", b"[0m"];
    if !margins.iter().any(|margin| text[..word.start - head].ends_with(margin)) {
        return Some(false);
    }
    let rest = &text[word.end..];
    let rest = &rest[rest.iter().take(MAX_NAME_BYTES).take_while(in_name).count()..];
    let padding = rest.iter().take(MAX_PADDING_BYTES).take_while(|byte| **byte == b' ').count();
    match &rest[padding..] {
        [] | [b'=' | b'{'] => None,
        [b'=', b' ', ..] | [b'{', b'\n', ..] => Some(padding > 0),
        _ => Some(false),
    }
}
