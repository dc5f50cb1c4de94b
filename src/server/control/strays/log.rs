//! The creations in an engine's human output.

use std::collections::BTreeMap;

/// Longer lines are cut here.
const MAX_LINE_BYTES: usize = 8 << 10;

#[derive(Default)]
pub struct Creation {
    pub finished: bool,
    /// Such as `id=vpc-1`.
    pub identity: Option<String>,
}

#[derive(Default)]
pub struct Creations {
    by_address: BTreeMap<String, Creation>,
    line: Vec<u8>,
}

impl Creations {
    pub fn feed(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.line.extend(piece.iter().take(MAX_LINE_BYTES - self.line.len()));
            if piece.ends_with(b"\n") {
                self.end_line();
            }
        }
    }

    pub fn finish(mut self) -> BTreeMap<String, Creation> {
        self.end_line();
        self.by_address
    }

    fn end_line(&mut self) {
        let line = without_colour(&String::from_utf8_lossy(&self.line));
        self.line.clear();
        let Some((address, news)) = split_address(line.trim_end()) else { return };
        if news == "Creating..." || news.starts_with("Still creating...") {
            self.by_address.entry(address.to_owned()).or_default();
        } else if news.starts_with("Creation complete after ") {
            let identity = news.split_once(" [").and_then(|(_, rest)| rest.strip_suffix(']'));
            let creation = Creation { finished: true, identity: identity.map(str::to_owned) };
            self.by_address.insert(address.to_owned(), creation);
        }
    }
}

fn without_colour(line: &str) -> String {
    let mut pieces = line.split("\x1b[");
    let first = pieces.next().unwrap_or_default();
    let rest = pieces.filter_map(|piece| piece.split_once(|c: char| c.is_ascii_alphabetic()));
    std::iter::once(first).chain(rest.map(|(_, text)| text)).collect()
}

/// Splits `ADDRESS: NEWS`. Outside its quoted keys an address has no space, which tells it from a
/// provisioner's `ADDRESS (local-exec): OUTPUT`.
fn split_address(line: &str) -> Option<(&str, &str)> {
    let (mut quoted, mut escaped) = (false, false);
    for (index, c) in line.char_indices() {
        match c {
            _ if escaped => escaped = false,
            '\\' if quoted => escaped = true,
            '"' => quoted = !quoted,
            ' ' if !quoted => return Some((line[..index].strip_suffix(':')?, &line[index + 1..])),
            _ => {}
        }
    }
    None
}
