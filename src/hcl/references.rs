//! The names that an expression refers to.

use super::Expression;
use super::tokens::{Kind, Tokens};

/// The steps of `var.a[0].b`. An index or a splat is `None`, since it may stand for any name.
pub(crate) type Reference = Vec<Option<String>>;

impl Expression<'_> {
    /// Every reference, and possibly more: keywords, functions, keys and a `for`'s own names count
    /// too.
    pub fn references(self) -> Vec<Reference> {
        if !self.is_json() {
            return references_in(self.source());
        }
        // Any string may be a template or an address, so all of them are read as code.
        let spaced = ["\\n", "\\r", "\\t"]
            .iter()
            .fold(self.source().to_owned(), |text, escape| text.replace(escape, " "));
        references_in(&spaced.replace(['"', '\\', '#', '/', '<'], " "))
    }
}

fn references_in(code: &str) -> Vec<Reference> {
    let mut found: Vec<Reference> = Vec::new();
    // `current` is the reference that the next step would extend. `indexed` holds those that
    // continue after the `]` of an index.
    let (mut current, mut indexed) = (None::<usize>, Vec::new());
    let mut follows_dot = false;
    for token in Tokens::new(code).filter(|token| token.kind != Kind::Newline) {
        let is_step = std::mem::replace(&mut follows_dot, token.is("."));
        let name = (token.kind == Kind::Name).then(|| token.text.to_owned());
        match current {
            _ if follows_dot => {}
            Some(index) if is_step => {
                found[index].push(name);
                // `a.0.1` has two steps in one token.
                current = current.filter(|_| !token.text.contains('.'));
            }
            Some(index) if token.is("[") => {
                found[index].push(None);
                indexed.push((token.depth, index));
                current = None;
            }
            _ if name.is_some() && !is_step => {
                current = Some(found.len());
                found.push(vec![name]);
            }
            _ => {
                let closed = indexed.pop_if(|(depth, _)| token.is("]") && *depth == token.depth);
                current = closed.map(|(_, index)| index);
            }
        }
    }
    found
}
