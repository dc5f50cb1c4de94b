//! The names that the engines see in an expression before they evaluate it.
//!
//! `references` errs towards finding more. This follows the engines: text in a JSON string names
//! nothing, and a name ends at the first index that has to be computed.

use super::expression::json_literals;
use super::tokens::{Kind, Tokens};
use super::{Body, Expression};

/// The names in `module.a["b"].c`, without the constant indexes between them.
pub(crate) type Traversal = Vec<String>;

/// Ends the heredoc in which a JSON string is read as a template.
const MARKER: &str = "END_OF_A_JSON_TEMPLATE";

impl Expression<'_> {
    /// What a value refers to. Keywords, functions, keys and a `for`'s own names count too.
    pub fn traversals(self) -> Vec<Traversal> {
        if !self.is_json() {
            return traversals_in(self.source());
        }
        let strings = json_literals(self.source(), true).into_iter();
        let templates = strings.filter(|text| text.contains('{'));
        templates
            .flat_map(|text| traversals_in(&format!("<<{MARKER}\n{text}\n{MARKER}\n")))
            .collect()
    }

    /// The addresses in an argument such as `depends_on`, where a string stands for code.
    pub fn addresses(self) -> Vec<Traversal> {
        let quoted = self.literals().into_iter().flat_map(|code| traversals_in(&code));
        if self.is_json() {
            return quoted.collect();
        }
        let bare = self.traversals();
        // Next to bare addresses, a string is an instance's key.
        if bare.is_empty() { quoted.collect() } else { bare }
    }

    /// The keys and values of an object that maps addresses to addresses, such as `providers`.
    pub fn address_pairs(self) -> Vec<(Traversal, Traversal)> {
        let first = |found: Vec<Traversal>| found.into_iter().next();
        if self.is_json() {
            let object = Body::of_file(".json", self.source());
            let pair = |(key, value): (&str, Expression)| {
                first(traversals_in(key)).zip(first(value.addresses()))
            };
            return object.attributes().filter_map(pair).collect();
        }
        let (mut parts, mut start) = (Vec::new(), 0);
        for token in Tokens::new(self.source()) {
            let divides =
                token.kind == Kind::Newline || [",", "=", ":"].iter().any(|it| token.is(it));
            if token.depth == 0 || (token.depth == 1 && divides) {
                parts.extend(first(
                    Expression::native(&self.source()[start..token.start]).addresses(),
                ));
                start = token.end();
            }
        }
        let mut parts = parts.into_iter();
        std::iter::from_fn(|| parts.next().zip(parts.next())).collect()
    }
}

/// Where the last token has left the last traversal.
#[derive(Clone, Copy)]
enum Place {
    Ended,
    Open,
    AfterDot,
    InIndex,
    /// After a dot that follows something else, such as a call or a splat.
    AfterOtherDot,
}

fn traversals_in(code: &str) -> Vec<Traversal> {
    let (mut found, mut place) = (Vec::<Traversal>::new(), Place::Ended);
    for token in Tokens::new(code).filter(|token| token.kind != Kind::Newline) {
        place = match (place, token.kind) {
            (Place::Open, _) if token.is(".") => Place::AfterDot,
            (Place::Open, _) if token.is("[") => Place::InIndex,
            (Place::AfterDot, Kind::Name) => {
                if let Some(last) = found.last_mut() {
                    last.push(token.text.to_owned());
                }
                Place::Open
            }
            (Place::AfterDot, Kind::Number) => Place::Open,
            (
                Place::InIndex,
                Kind::Number | Kind::OpenString | Kind::QuotedText | Kind::CloseString,
            ) => Place::InIndex,
            (Place::InIndex, _) if token.is("]") => Place::Open,
            _ if token.is(".") => Place::AfterOtherDot,
            (Place::AfterOtherDot, _) => Place::Ended,
            (_, Kind::Name) => {
                found.push(vec![token.text.to_owned()]);
                Place::Open
            }
            _ => Place::Ended,
        };
    }
    found
}
