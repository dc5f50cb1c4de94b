//! What can be told of a value without evaluating it.

use std::collections::BTreeMap;

use super::literal::decode;
use super::tokens::{Kind, Token, Tokens};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Expression<'a> {
    source: &'a str,
    is_json: bool,
}

impl<'a> Expression<'a> {
    pub fn native(source: &'a str) -> Self {
        Self { source, is_json: false }
    }

    pub fn json(source: &'a str) -> Self {
        Self { source, is_json: true }
    }

    /// The source text, without the spaces and comments around it.
    pub fn source(self) -> &'a str {
        self.source
    }

    pub fn is_json(self) -> bool {
        self.is_json
    }

    /// The value, if it is a string without `${…}` or `%{…}`. One in JSON is taken as it stands.
    pub fn as_string(self) -> Option<String> {
        if self.is_json {
            return serde_json::from_str(self.source).ok();
        }
        let mut tokens = Tokens::new(self.source).filter(|token| token.kind != Kind::Newline);
        let opening = tokens.find(|token| !token.is("("))?;
        if opening.kind != Kind::OpenString {
            return None;
        }
        let inside = tokens.by_ref().take_while(|token| token.kind != Kind::CloseString);
        let lines: Vec<_> = inside.map(|token| decode(&token)).collect::<Option<_>>()?;
        let text =
            if opening.text.starts_with("<<-") { unindented(&lines) } else { lines.concat() };
        tokens.all(|token| token.is(")")).then_some(text)
    }

    /// The keys of its objects and blocks, at any depth, each with its value if that is a plain string.
    pub fn strings_by_key(self) -> BTreeMap<String, Option<String>> {
        // JSON's objects and strings are written as HCL's may be.
        let tokens = Vec::from_iter(Tokens::new(self.source));
        let text = |first: usize, last: usize| {
            let range = tokens.get(first)?.start..tokens.get(last)?.end();
            Expression::native(&self.source[range]).as_string()
        };
        let mut found = BTreeMap::new();
        for at in (1..tokens.len()).filter(|&at| tokens[at].is("=") || tokens[at].is(":")) {
            let key = match tokens[at - 1] {
                Token { kind: Kind::Name, text, .. } => Some(text.to_owned()),
                _ => at.checked_sub(3).and_then(|first| text(first, at - 1)),
            };
            found.extend(key.map(|key| (key, text(at + 1, at + 3))));
        }
        found
    }

    /// The literal text of each string in it, and each number, but no object's keys.
    pub fn literals(self) -> Vec<String> {
        if self.is_json {
            return json_literals(self.source, false);
        }
        let (mut found, mut text) = (Vec::new(), String::new());
        // `first` is where the last string's text starts in `found`, to drop it if it is a key.
        // After a `?` a string is a branch of a conditional, and the `:` that follows marks no key.
        let (mut first, mut is_branch) = (0, false);
        let mut previous: Option<Token> = None;
        for token in Tokens::new(self.source).filter(|token| token.kind != Kind::Newline) {
            match token.kind {
                Kind::QuotedText | Kind::HeredocText => {
                    text += &decode(&token).unwrap_or_else(|| token.text.to_owned());
                }
                _ if !text.is_empty() => found.push(std::mem::take(&mut text)),
                Kind::OpenString => {
                    (first, is_branch) = (found.len(), previous.is_some_and(|it| it.is("?")));
                }
                Kind::Number => found.push(token.text.to_owned()),
                _ if (token.is("=") || token.is(":") && !is_branch)
                    && previous.is_some_and(|it| it.kind == Kind::CloseString) =>
                {
                    found.truncate(first);
                }
                _ => {}
            }
            previous = Some(token);
        }
        found
    }
}

fn unindented(lines: &[String]) -> String {
    let is_blank = |line: &&String| line.trim().is_empty();
    let indent = |line: &String| line.chars().take_while(|c| c.is_whitespace()).count();
    let least = lines.iter().filter(|line| !is_blank(line)).map(indent).min().unwrap_or(0);
    lines
        .iter()
        .flat_map(|line| line.chars().skip(if is_blank(&line) { 0 } else { least }))
        .collect()
}

/// The strings and numbers in JSON. This accepts any nesting, and text that is only nearly JSON.
pub(super) fn json_literals(mut rest: &str, with_keys: bool) -> Vec<String> {
    let mut found = Vec::new();
    while let Some(start) = rest.find(|c: char| c == '"' || c.is_ascii_digit()) {
        rest = &rest[start..];
        let Some(inside) = rest.strip_prefix('"') else {
            let length = rest.find(|c: char| !c.is_ascii_digit() && c != '.');
            let (number, after) = rest.split_at(length.unwrap_or(rest.len()));
            found.push(number.to_owned());
            rest = after;
            continue;
        };
        let mut is_escaped = false;
        let length = inside.find(|c| {
            let ends = c == '\n' || (c == '"' && !is_escaped);
            is_escaped = c == '\\' && !is_escaped;
            ends
        });
        let (written, after) = rest.split_at(length.map_or(rest.len(), |length| length + 2));
        if with_keys || !after.trim_start().starts_with(':') {
            let as_written = |_| written.trim_matches('"').to_owned();
            found.push(serde_json::from_str(written).unwrap_or_else(as_written));
        }
        rest = after;
    }
    found
}
