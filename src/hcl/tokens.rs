//! Cuts the native syntax into tokens, and keeps track of what is open.

/// The deepest nesting that is read, which bounds the memory for open brackets.
const MAX_DEPTH: usize = 100_000;

const LONG_SIGNS: [&str; 9] = ["...", "==", "!=", "<=", ">=", "&&", "||", "::", "=>"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Name,
    Number,
    /// An operator or a bracket.
    Sign,
    Newline,
    /// A quote, or a heredoc's first line.
    OpenString,
    CloseString,
    /// Literal text between quotes, with its escapes.
    QuotedText,
    /// Literal text in a heredoc: at most one line.
    HeredocText,
    /// `${` or `%{`.
    OpenSequence,
    CloseSequence,
    Invalid(&'static str),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub start: usize,
    /// How many brackets and strings are around it. A bracket does not count itself.
    pub depth: usize,
}

impl Token<'_> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    pub fn is(&self, sign: &str) -> bool {
        self.kind == Kind::Sign && self.text == sign
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Open<'a> {
    /// A bracket, with the byte that closes it.
    Bracket(u8),
    Sequence,
    Quote,
    Heredoc(&'a str),
}

pub(super) struct Tokens<'a> {
    text: &'a str,
    at: usize,
    /// The open brackets and strings, each with its offset.
    open: Vec<(Open<'a>, usize)>,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0, open: Vec::new() }
    }

    fn begin(&mut self, open: Open<'a>, kind: Kind, length: usize) -> (Kind, usize) {
        if self.open.len() == MAX_DEPTH {
            self.open.clear();
            return (Kind::Invalid("it nests more than 100,000 levels"), self.text.len() - self.at);
        }
        self.open.push((open, self.at));
        (kind, length)
    }

    fn end(&mut self, kind: Kind, length: usize) -> (Kind, usize) {
        self.open.pop();
        (kind, length)
    }

    fn innermost(&self) -> Option<Open<'a>> {
        self.open.last().map(|(open, _)| *open)
    }

    fn skip_spaces_and_comments(&mut self) {
        loop {
            let rest = &self.text[self.at..];
            self.at += match rest.as_bytes() {
                [b' ' | b'\t', ..] | [b'\r', b'\n', ..] => 1,
                [b'#', ..] | [b'/', b'/', ..] => rest.find('\n').unwrap_or(rest.len()),
                [b'/', b'*', ..] => match rest[2..].find("*/") {
                    Some(length) => length + 4,
                    None => return,
                },
                _ => return,
            };
        }
    }

    fn in_code(&mut self, rest: &'a str) -> (Kind, usize) {
        let innermost = self.innermost();
        if let Some((marker, length)) = heredoc_opening(rest) {
            return self.begin(Open::Heredoc(marker), Kind::OpenString, length);
        }
        match (rest.as_bytes(), innermost) {
            ([b'\n', ..], _) => (Kind::Newline, 1),
            ([b'"', ..], _) => self.begin(Open::Quote, Kind::OpenString, 1),
            ([b'(', ..], _) => self.begin(Open::Bracket(b')'), Kind::Sign, 1),
            ([b'[', ..], _) => self.begin(Open::Bracket(b']'), Kind::Sign, 1),
            ([b'{', ..], _) => self.begin(Open::Bracket(b'}'), Kind::Sign, 1),
            ([b'}', ..], Some(Open::Sequence)) => self.end(Kind::CloseSequence, 1),
            ([b'~', b'}', ..], Some(Open::Sequence)) => self.end(Kind::CloseSequence, 2),
            ([byte, ..], Some(Open::Bracket(closer))) if *byte == closer => self.end(Kind::Sign, 1),
            ([b')' | b']' | b'}', ..], _) => (Kind::Invalid("a bracket does not match"), 1),
            ([b'/', b'*', ..], _) => (Kind::Invalid("a comment is not closed"), rest.len()),
            ([b'0'..=b'9', ..], _) => (Kind::Number, number_length(rest.as_bytes())),
            ([b'\'', ..], _) => (Kind::Invalid("a string takes double quotes"), 1),
            _ => word_or_sign(rest),
        }
    }

    fn in_template(&mut self, rest: &'a str, marker: Option<&str>) -> (Kind, usize) {
        if let Some(marker) = marker.filter(|_| self.text[..self.at].ends_with('\n')) {
            let line = rest.split('\n').next().unwrap_or(rest);
            if line.trim() == marker {
                return self.end(Kind::CloseString, ending(line));
            }
        }
        match (rest.as_bytes(), marker) {
            ([b'$' | b'%', b'{', b'~', ..], _) => self.begin(Open::Sequence, Kind::OpenSequence, 3),
            ([b'$' | b'%', b'{', ..], _) => self.begin(Open::Sequence, Kind::OpenSequence, 2),
            ([b'"', ..], None) => self.end(Kind::CloseString, 1),
            ([b'\n', ..], None) => self.end(Kind::Invalid("a string is not closed on its line"), 0),
            (bytes, None) => (Kind::QuotedText, literal_length(bytes, true)),
            (bytes, Some(_)) => (Kind::HeredocText, literal_length(bytes, false)),
        }
    }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        let innermost = self.innermost();
        if !matches!(innermost, Some(Open::Quote | Open::Heredoc(_))) {
            self.skip_spaces_and_comments();
        }
        let (start, rest, before) = (self.at, &self.text[self.at..], self.open.len());
        if rest.is_empty() {
            let (open, start) = self.open.pop()?;
            self.open.clear();
            let kind = Kind::Invalid(match open {
                Open::Bracket(_) | Open::Sequence => "a bracket is not closed",
                Open::Quote => "a string is not closed",
                Open::Heredoc(_) => "a heredoc is not closed",
            });
            return Some(Token { kind, text: &self.text[start..], start, depth: 0 });
        }
        let (kind, length) = match innermost {
            Some(Open::Quote) => self.in_template(rest, None),
            Some(Open::Heredoc(marker)) => self.in_template(rest, Some(marker)),
            _ => self.in_code(rest),
        };
        self.at += length;
        Some(Token { kind, text: &rest[..length], start, depth: before.min(self.open.len()) })
    }
}

fn word_or_sign(rest: &str) -> (Kind, usize) {
    match name_length(rest) {
        0 if rest.starts_with(|c| ".,*/%+-=<>!?:".contains(c)) || rest.starts_with("&&") => {
            (Kind::Sign, sign_length(rest))
        }
        0 if rest.starts_with("||") => (Kind::Sign, 2),
        0 => (Kind::Invalid("a character cannot stand there"), rest.ceil_char_boundary(1)),
        length => (Kind::Name, length),
    }
}

fn sign_length(rest: &str) -> usize {
    LONG_SIGNS.iter().find(|sign| rest.starts_with(**sign)).map_or(1, |sign| sign.len())
}

/// The length of the name at the start of `text`. Any character beyond ASCII counts, since engines
/// differ in their Unicode versions.
fn name_length(text: &str) -> usize {
    if text.starts_with(|c: char| c == '-' || c.is_ascii_digit()) {
        return 0;
    }
    let belongs = |c: char| {
        c.is_ascii_alphanumeric() || c == '_' || c == '-' || !(c.is_ascii() || c.is_whitespace())
    };
    text.find(|c| !belongs(c)).unwrap_or(text.len())
}

fn number_length(bytes: &[u8]) -> usize {
    let (mut at, mut end) = (0, 0);
    loop {
        at += match bytes[at..] {
            [b'0'..=b'9' | b'.', ..] => 1,
            [b'e' | b'E', b'0'..=b'9', ..] => 2,
            [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => 3,
            _ => return end,
        };
        if bytes[at - 1] != b'.' {
            end = at;
        }
    }
}

/// If a heredoc starts here, its marker and the length of its opening line.
fn heredoc_opening(text: &str) -> Option<(&str, usize)> {
    let rest = text.strip_prefix("<<")?;
    let rest = rest.strip_prefix('-').unwrap_or(rest);
    let (marker, rest) = rest.split_at(name_length(rest));
    let rest = rest.strip_prefix('\r').unwrap_or(rest).strip_prefix('\n')?;
    (!marker.is_empty()).then_some((marker, text.len() - rest.len()))
}

/// The length of a line without its carriage return.
fn ending(line: &str) -> usize {
    line.strip_suffix('\r').unwrap_or(line).len()
}

fn literal_length(bytes: &[u8], is_quoted: bool) -> usize {
    let mut at = 0;
    loop {
        at += match bytes[at..] {
            [] | [b'$' | b'%', b'{', ..] => return at,
            [b'"' | b'\n', ..] if is_quoted => return at,
            [b'\n', ..] => return at + 1,
            [b'$', b'$', b'{', ..] | [b'%', b'%', b'{', ..] => 3,
            [b'\\', b'"' | b'\\', ..] if is_quoted => 2,
            _ => 1,
        };
    }
}
