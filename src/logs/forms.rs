//! The encodings and variations in which a secret may reach a log.

use std::fmt::Write;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use md5::Md5;
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha512};

use super::dictionary::{Dictionary, MAX_PIECE_BYTES, MIN_PIECE_BYTES};
use crate::protocol::{ETX, STX};

/// Longer text is looked for in pieces of this size, which bounds what a log holds back.
const PIECE_BYTES: usize = 64;

/// A line of punctuation shorter than this, such as `}]},`, gives nothing away.
const MIN_PUNCTUATION_BYTES: usize = 16;

/// A longer value is masked neither in other letter case nor in excerpts.
const MAX_VARIED_BYTES: usize = 16 << 10;
/// A shorter word in other letter case is too often something else.
const MIN_RECASED_BYTES: usize = 6;
/// Any run of this many bytes from a random-looking word is masked, even without the rest.
const EXCERPT_BYTES: usize = 12;
const MIN_RANDOM_BYTES: usize = 16;

/// What URL encoders leave alone besides letters and digits, and how they write a space.
const URL_STYLES: [(&str, &str); 7] = [
    ("-_.~", "+"),         // Go's queries, and so the engine's `urlencode`
    ("-_.~", "%20"),       // RFC 3986
    ("-_.~$&+=:@", "%20"), // Go's path segments
    ("-_.~$&+,;=", "%20"), // Go's user information
    ("-_.~!*'()", "%20"),  // JavaScript
    ("-_.~/", "%20"),      // Python
    ("-_.*", "+"),         // HTML forms and Java
];

pub fn learn(dictionary: &mut Dictionary, secret: &str) {
    // The log removes STX and ETX before it masks, so learn the secret without them too.
    let frame = [STX, ETX].map(char::from);
    if secret.contains(frame) {
        learn(dictionary, &secret.replace(frame, ""));
    }
    let secret = secret.trim();
    if secret.len() < MIN_PIECE_BYTES {
        return;
    }
    learn_base64(dictionary, secret.as_bytes());
    if secret.len() <= MAX_PIECE_BYTES {
        for form in spellings(secret) {
            learn_text(dictionary, form.as_bytes(), MAX_PIECE_BYTES);
        }
    }
    // The engine indents or prefixes each line that it passes on, so each line is masked by itself.
    let lines = secret.split(['\r', '\n']).map(str::trim);
    for line in lines.filter(|line| !is_trivial(line)) {
        for form in spellings(line) {
            learn_text(dictionary, form.as_bytes(), PIECE_BYTES);
        }
    }
}

/// Learns what `upper`, `lower`, `title` and `substr` make of a secret.
pub fn learn_variations(dictionary: &mut Dictionary, secret: &str) {
    if !(MIN_RECASED_BYTES..=MAX_VARIED_BYTES).contains(&secret.len()) {
        return;
    }
    for recased in [secret.to_uppercase(), secret.to_lowercase(), titled(secret)] {
        if recased != secret {
            learn(dictionary, &recased);
        }
    }
    for word in random_words(secret) {
        let excerpts = (0..=word.len() - EXCERPT_BYTES).map(|at| at..at + EXCERPT_BYTES);
        dictionary.insert(word.as_bytes(), excerpts);
    }
}

pub fn random_words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric());
    words.filter(|word| word.len() >= MIN_RANDOM_BYTES && is_mixed(word))
}

/// Learns a secret's MD5 and SHA digests, from which a weak secret is soon guessed.
pub fn learn_digests(dictionary: &mut Dictionary, secret: &str) {
    if secret.len() < MIN_PIECE_BYTES {
        return;
    }
    for digest in [
        &Md5::digest(secret)[..],
        &Sha1::digest(secret)[..],
        &Sha256::digest(secret)[..],
        &Sha512::digest(secret)[..],
    ] {
        for form in [hex::encode(digest), STANDARD.encode(digest)] {
            learn_text(dictionary, form.as_bytes(), PIECE_BYTES);
        }
    }
}

fn titled(text: &str) -> String {
    let words = text.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_');
    let title = |word: &str| {
        let (first, rest) = word.split_at(word.ceil_char_boundary(1));
        first.to_uppercase() + rest
    };
    words.map(title).collect()
}

fn is_trivial(line: &str) -> bool {
    let has_words = line.chars().any(char::is_alphanumeric);
    line.len() < if has_words { MIN_PIECE_BYTES } else { MIN_PUNCTUATION_BYTES }
}

fn learn_text(dictionary: &mut Dictionary, text: &[u8], piece_bytes: usize) {
    // The last piece overlaps the one before, so that it is not short enough to match by chance.
    let last = text.len().saturating_sub(piece_bytes);
    let starts = (0..last).step_by(piece_bytes).chain([last]);
    let pieces = starts.map(|start| start..text.len().min(start + piece_bytes));
    // Also learn each piece without its outer spaces, which a line break next to it would drop.
    let trimmed = pieces.clone().filter_map(|piece| {
        let bytes = &text[piece.clone()];
        let (start, length) =
            (piece.end - bytes.trim_ascii_start().len(), bytes.trim_ascii().len());
        (length < bytes.len() && length >= piece_bytes / 2).then_some(start..start + length)
    });
    dictionary.insert(text, pieces.chain(trimmed));
}

/// Encoders wrap lines between groups of four characters, so each pair of groups is a piece.
fn learn_base64(dictionary: &mut Dictionary, secret: &[u8]) {
    for lead in 0..3 {
        let shifted = [&[0; 2][..lead], secret].concat();
        // The characters outside this range also depend on the bytes around the secret.
        let (first, end) = ((lead * 8).div_ceil(6), shifted.len() * 8 / 6);
        let (standard, url_safe) = (STANDARD.encode(&shifted), URL_SAFE.encode(&shifted));
        let pairs = (0..end - 4).step_by(4).map(|at| at.max(first)..end.min(at + 8));
        let tail = (standard.len() - 8).max(first);
        let parts = pairs.chain([tail..standard.len(), tail..standard.trim_end_matches('=').len()]);
        dictionary.insert(standard.as_bytes(), parts.clone());
        let differing = parts.filter(|part| url_safe[part.clone()] != standard[part.clone()]);
        dictionary.insert(url_safe.as_bytes(), differing);
    }
}

/// The text itself, and each different way of escaping it.
fn spellings(text: &str) -> Vec<String> {
    let mut forms = vec![text.to_owned()];
    if text.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        return forms;
    }
    let mut add = |form: String| {
        if !forms.contains(&form) {
            forms.push(form);
        }
    };
    for (kept, space) in URL_STYLES {
        add(url_encoded(text, kept, space, b"0123456789ABCDEF"));
    }
    for (kept, space) in &URL_STYLES[..2] {
        add(url_encoded(text, kept, space, b"0123456789abcdef"));
    }
    let go_json = json_escaped(text, |c| matches!(c, '<' | '>' | '&' | '\u{2028}' | '\u{2029}'));
    let ascii_json = json_escaped(text, |c| c > '~');
    let plain_json = json_escaped(text, |_| false);
    // A plan quotes the result of `jsonencode` once more.
    add(go_quoted(&go_json));
    add(go_json);
    add(ascii_json.replace('/', "\\/"));
    add(ascii_json);
    for quoted in [plain_json, go_quoted(text)] {
        add(quoted.replace("${", "$${").replace("%{", "%%{"));
        add(quoted);
    }
    forms
}

fn url_encoded(text: &str, kept: &str, space: &str, digits: &[u8; 16]) -> String {
    let digit = |value: u8| char::from(digits[usize::from(value)]);
    let mut encoded = String::with_capacity(text.len());
    for byte in text.bytes() {
        if byte.is_ascii_alphanumeric() || kept.as_bytes().contains(&byte) {
            encoded.push(byte.into());
        } else if byte == b' ' {
            encoded.push_str(space);
        } else {
            encoded.extend(['%', digit(byte >> 4), digit(byte & 15)]);
        }
    }
    encoded
}

fn json_escaped(text: &str, also_escapes: fn(char) -> bool) -> String {
    escaped(text, |c, out| {
        if c < ' ' || also_escapes(c) {
            c.encode_utf16(&mut [0; 2]).iter().try_for_each(|n| write!(out, "\\u{n:04x}"))
        } else {
            out.write_char(c)
        }
    })
}

/// Go's `%q`, with which the engine shows strings.
fn go_quoted(text: &str) -> String {
    escaped(text, |c, out| match c {
        '\x07' => out.write_str("\\a"),
        '\x0b' => out.write_str("\\v"),
        _ if c.is_ascii_control() => write!(out, "\\x{:02x}", u32::from(c)),
        '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{feff}' => write!(out, "\\u{:04x}", u32::from(c)),
        _ if c.is_control() || (c.is_whitespace() && c != ' ') => {
            write!(out, "\\u{:04x}", u32::from(c))
        }
        _ => out.write_char(c),
    })
}

/// Applies the escapes that JSON and Go share, and leaves other characters to `other`.
fn escaped(text: &str, other: impl Fn(char, &mut String) -> std::fmt::Result) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '"' | '\\' => out.extend(['\\', c]),
            '\n' => out.push_str("\\n"),
            '\r' => out.push_str("\\r"),
            '\t' => out.push_str("\\t"),
            '\x08' => out.push_str("\\b"),
            '\x0c' => out.push_str("\\f"),
            _ => other(c, &mut out).expect("a string takes any text"),
        }
    }
    out
}

pub fn is_mixed(word: &str) -> bool {
    word.contains(|c: char| c.is_ascii_digit()) && word.contains(char::is_alphabetic)
}
