//! A parser for the engines' CLI configuration (HCL 1 or JSON) and their lock file.
//!
//! An HCL 2 parser would not do: it refuses the quoted keys of `dev_overrides`, and sets no limit
//! on nesting.

use std::fmt::Write;

const MAX_DEPTH: usize = 32;

pub type Body = Vec<(String, Value)>;

#[derive(Clone, Debug)]
pub enum Value {
    Text(String),
    /// A number or a Boolean.
    Word(String),
    /// `start` is the offset in the file just after the `[`.
    List {
        items: Vec<Value>,
        start: usize,
    },
    /// `a "b" { .. }` reads as `a { b { .. } }`.
    Block(Body),
}

impl Value {
    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub fn texts(&self) -> Option<Vec<String>> {
        let Self::List { items, .. } = self else { return None };
        items.iter().map(|item| item.text().map(str::to_owned)).collect()
    }

    /// A block's body; in JSON, repeated blocks are a list.
    pub fn bodies(&self) -> Vec<&Body> {
        match self {
            Self::Block(body) => vec![body],
            Self::List { items, .. } => items.iter().flat_map(Self::bodies).collect(),
            _ => Vec::new(),
        }
    }

    pub fn render(&self) -> String {
        match self {
            Self::Text(text) => quote(text),
            Self::Word(word) => word.clone(),
            Self::List { items, .. } => {
                format!("[{}]", items.iter().map(Self::render).collect::<Vec<_>>().join(", "))
            }
            Self::Block(body) => {
                let lines =
                    body.iter().map(|(k, v)| format!("    {} = {}\n", quote(k), v.render()));
                format!("{{\n{}  }}", lines.collect::<String>())
            }
        }
    }
}

pub fn get<'a>(body: &'a Body, key: &str) -> Option<&'a Value> {
    body.iter().find(|(name, _)| name == key).map(|(_, value)| value)
}

pub fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for c in text.chars() {
        if c.is_ascii_control() || matches!(c, '"' | '\\' | '$') {
            let _ = write!(quoted, "\\u{:04x}", u32::from(c));
        } else {
            quoted.push(c);
        }
    }
    quoted + "\""
}

/// Parses a file. The error is only a line number, since the file may hold credentials.
pub fn parse(file: &str) -> Result<Body, usize> {
    let mut parser = Parser { file, rest: file.trim_start_matches('\u{feff}') };
    let is_json = parser.eat("{");
    let body = parser.body(is_json, 0).filter(|_| parser.at_end());
    body.ok_or_else(|| file[..parser.offset()].matches('\n').count() + 1)
}

struct Parser<'a> {
    file: &'a str,
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn offset(&self) -> usize {
        self.file.len() - self.rest.len()
    }

    fn skip_blanks(&mut self) {
        loop {
            self.rest = self.rest.trim_start();
            let (comment, end) = match self.rest.as_bytes() {
                [b'#', ..] | [b'/', b'/', ..] => (self.rest, "\n"),
                [b'/', b'*', ..] => (&self.rest[2..], "*/"),
                _ => return,
            };
            self.rest = comment.split_once(end).map_or("", |(_, rest)| rest);
        }
    }

    fn at_end(&mut self) -> bool {
        self.skip_blanks();
        self.rest.is_empty()
    }

    fn eat(&mut self, token: &str) -> bool {
        self.skip_blanks();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn body(&mut self, in_braces: bool, depth: usize) -> Option<Body> {
        let mut body = Vec::new();
        while !(if in_braces { self.eat("}") } else { self.at_end() }) {
            body.push(self.item(depth)?);
            self.eat(",");
        }
        Some(body)
    }

    fn item(&mut self, depth: usize) -> Option<(String, Value)> {
        let key = if self.eat("\"") { self.string()? } else { self.word()?.to_owned() };
        if self.eat("=") || self.eat(":") || self.rest.starts_with('{') || depth > MAX_DEPTH {
            return Some((key, self.value(depth + 1)?));
        }
        Some((key, Value::Block(vec![self.item(depth + 1)?])))
    }

    fn value(&mut self, depth: usize) -> Option<Value> {
        if depth > MAX_DEPTH {
            None
        } else if self.eat("\"") {
            self.string().map(Value::Text)
        } else if self.eat("{") {
            self.body(true, depth).map(Value::Block)
        } else if self.eat("[") {
            let (mut items, start) = (Vec::new(), self.offset());
            while !self.eat("]") {
                items.push(self.value(depth + 1)?);
                self.eat(",");
            }
            Some(Value::List { items, start })
        } else if self.eat("<<") {
            self.heredoc().map(Value::Text)
        } else {
            self.word().map(|word| Value::Word(word.to_owned()))
        }
    }

    fn word(&mut self) -> Option<&'a str> {
        let is_part = |c: char| c.is_alphanumeric() || "_-.+".contains(c);
        let length = self.rest.find(|c| !is_part(c)).unwrap_or(self.rest.len());
        let word;
        (word, self.rest) = self.rest.split_at(length);
        (length > 0).then_some(word)
    }

    /// The rest of a string whose opening quote was just read.
    fn string(&mut self) -> Option<String> {
        let mut escaped = false;
        let end = self.rest.find(|c| {
            let ends = c == '\n' || (c == '"' && !escaped);
            escaped = c == '\\' && !escaped;
            ends
        })?;
        let quoted = &self.file[self.offset() - 1..=self.offset() + end];
        let text = serde_json::from_str(quoted).ok()?;
        self.rest = &self.rest[end + 1..];
        Some(text)
    }

    fn heredoc(&mut self) -> Option<String> {
        let marker = self.word()?.trim_start_matches('-');
        let mut text = String::new();
        self.rest = self.rest.split_once('\n')?.1;
        loop {
            let line = self.rest.split_inclusive('\n').next()?;
            self.rest = &self.rest[line.len()..];
            if line.trim() == marker {
                return Some(text);
            }
            text.push_str(line);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn deep_nesting_is_an_error_and_not_a_crash() {
        for opening in ["[", "{a=", "a "] {
            assert!(parse(&format!("\na = 1\nb ={}", opening.repeat(100_000))).is_err());
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(3),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn quoted_text_comes_back_and_junk_never_panics(text in r#"[aé"\\${}\[\]=<#/* \n\t]{0,30}"#) {
            let body = parse(&format!("a = {}", quote(&text))).unwrap();
            prop_assert_eq!(get(&body, "a").and_then(Value::text), Some(&*text));
            let _ = parse(&format!("a = {text}"));
        }
    }
}
