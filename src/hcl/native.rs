//! The attributes and blocks at one level of the native syntax.

use std::iter::Peekable;

use super::item::{Block, Item, MAX_ITEMS, Scanned, TOO_MANY_ITEMS};
use super::tokens::{Kind, Token, Tokens};
use super::{Expression, Fault};

const NO_ITEM: &str = "neither `name = value` nor a block begins here";

pub(super) fn scan(text: &str) -> Scanned<'_> {
    let mut scanner = Scanner { text, tokens: Tokens::new(text).peekable(), fault: None };
    let mut items = Vec::new();
    while let Some(first) = scanner.tokens.next() {
        if items.len() == MAX_ITEMS {
            scanner.complain(&first, TOO_MANY_ITEMS);
            break;
        }
        if first.kind != Kind::Newline {
            items.extend(scanner.item(first));
        }
    }
    (items, scanner.fault)
}

struct Scanner<'a> {
    text: &'a str,
    tokens: Peekable<Tokens<'a>>,
    fault: Option<Fault>,
}

impl<'a> Scanner<'a> {
    fn complain(&mut self, token: &Token, otherwise: &'static str) {
        let what = if let Kind::Invalid(what) = token.kind { what } else { otherwise };
        self.fault.get_or_insert_with(|| Fault::at(self.text, token.start, what));
    }

    /// The next token of this line. A newline inside a bracket or a string does not end the line.
    fn next_in_line(&mut self) -> Option<Token<'a>> {
        let token = self.tokens.next_if(|token| token.kind != Kind::Newline || token.depth > 0)?;
        if let Kind::Invalid(what) = token.kind {
            self.complain(&token, what);
        }
        Some(token)
    }

    /// Takes the tokens up to the one that closes what has just been opened, and returns that.
    fn closer(&mut self) -> Option<Token<'a>> {
        std::iter::from_fn(|| self.next_in_line()).find(|token| token.depth == 0)
    }

    /// Reads one attribute or block. It always consumes the whole line, even after a fault.
    fn item(&mut self, first: Token<'a>) -> Option<Item<'a>> {
        let item = match first.kind {
            Kind::Name if self.tokens.next_if(|token| token.is("=")).is_some() => {
                self.value(&first).map(|value| Item::Attribute(first.text.into(), value))
            }
            Kind::Name => self.block().map(|block| Item::Block(first.text, block)),
            _ => None,
        };
        if item.is_none() {
            self.complain(&first, NO_ITEM);
        }
        while let Some(extra) = self.next_in_line() {
            self.complain(&extra, "more follows a block on its line");
        }
        item
    }

    fn value(&mut self, name: &Token) -> Option<Expression<'a>> {
        let Some(first) = self.next_in_line() else {
            self.complain(name, "a value is missing");
            return None;
        };
        let last = std::iter::from_fn(|| self.next_in_line()).last().unwrap_or(first);
        Some(Expression::native(&self.text[first.start..last.end()]))
    }

    fn block(&mut self) -> Option<Block<'a>> {
        let mut labels = Vec::new();
        loop {
            let token = self.next_in_line()?;
            match token.kind {
                Kind::Name => labels.push(token.text.to_owned()),
                Kind::OpenString => {
                    let end = self.closer()?.end();
                    labels.push(Expression::native(&self.text[token.start..end]).as_string()?);
                }
                _ if token.is("{") => {
                    let end = self.closer().filter(|closer| closer.is("}"));
                    let end = end.map_or(self.text.len(), |closer| closer.start);
                    return Some(Block {
                        labels,
                        text: &self.text[token.end()..end],
                        is_json: false,
                    });
                }
                _ => return None,
            }
        }
    }
}
