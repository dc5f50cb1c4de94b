//! Tells whether a value holds a sensitive variable's, where a mask would make it a wrong value.

use super::dictionary::{Dictionary, MAX_PIECE_BYTES};
use super::forms::is_mixed;
use super::parts::{self, MIN_FIELD_BYTES};
use crate::hcl::Expression;
use crate::protocol::Variable;

#[derive(Default)]
pub(crate) struct Sieve(Dictionary);

impl Sieve {
    /// A part that is a plain word, such as a user's name, does not count.
    pub fn add(&mut self, variable: &Variable) {
        let source = variable.value.expose();
        let parts = if variable.hcl {
            parts::of_expression(Expression::native(source))
        } else {
            parts::of_text(source)
        };
        let sure = parts::surely_secret(source, &parts);
        let mixed = parts.iter().filter(|part| part.len() >= MIN_FIELD_BYTES && is_mixed(part));
        for part in mixed.chain(&sure) {
            let start = &part.as_bytes()[..part.len().min(MAX_PIECE_BYTES)];
            self.0.insert(start, std::iter::once(0..start.len()));
        }
    }

    pub fn catches(&mut self, json: &str) -> bool {
        let (dictionary, mut is_caught) = (self.0.sorted(), false);
        // The keys of objects are only in the text itself.
        for text in Expression::json(json).literals().iter().map(String::as_str).chain([json]) {
            dictionary.find(text.as_bytes(), |_| is_caught = true);
        }
        is_caught
    }
}
