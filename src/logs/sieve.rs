//! Detects a sensitive variable's value inside another value, such as an output, that cannot be
//! masked without making it wrong.

use super::dictionary::{Dictionary, MAX_PIECE_BYTES};
use super::forms::is_mixed;
use super::parts::{self, MIN_FIELD_BYTES};
use crate::hcl::Expression;
use crate::protocol::Variable;

#[derive(Default)]
pub(crate) struct Sieve(Dictionary);

impl Sieve {
    /// Learns a variable's value and its parts, except plain words such as a user's name.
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
        // Search the raw text too, since `literals` leaves out the keys of objects.
        for text in Expression::json(json).literals().iter().map(String::as_str).chain([json]) {
            dictionary.find(text.as_bytes(), |_| is_caught = true);
        }
        is_caught
    }
}
