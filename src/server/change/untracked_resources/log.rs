//! Finds the resources that are created, in the engine's text output of a plan and its apply.

use std::collections::BTreeMap;

use anstream::adapter::strip_str;

/// Longer lines are cut here.
const MAX_LINE_BYTES: usize = 8 << 10;

/// How far the logs follow one creation.
#[derive(PartialEq, PartialOrd)]
pub enum Creation {
    Planned,
    Begun,
    /// The resource was created. This holds its identity, such as `id=vpc-1`, if the log gives it.
    Finished(Option<String>),
}

impl Creation {
    pub fn id(&self) -> Option<&str> {
        match self {
            Self::Finished(Some(identity)) => identity.strip_prefix("id="),
            _ => None,
        }
    }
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

    /// Leaves out the creations that were planned, and that no log shows as begun.
    pub fn forget_planned(&mut self) {
        self.by_address.retain(|_, creation| *creation != Creation::Planned);
    }

    pub fn finish(mut self) -> BTreeMap<String, Creation> {
        self.end_line();
        self.by_address
    }

    fn end_line(&mut self) {
        let line = strip_str(&String::from_utf8_lossy(&self.line)).to_string();
        self.line.clear();
        let Some((address, latest)) = planned(&line).or_else(|| applied(&line)) else { return };
        if self.by_address.get(address).is_none_or(|known| *known < latest) {
            self.by_address.insert(address.to_owned(), latest);
        }
    }
}

/// Parses `# ADDRESS will be created`, and the several ways to say that it will be replaced.
fn planned(line: &str) -> Option<(&str, Creation)> {
    let (address, action) = split_address(line.trim().strip_prefix("# ")?)?;
    (action.contains("be created") || action.contains("be replaced"))
        .then_some((address, Creation::Planned))
}

/// Parses `ADDRESS: MESSAGE`, but not a provisioner's `ADDRESS (local-exec): OUTPUT`.
fn applied(line: &str) -> Option<(&str, Creation)> {
    let (address, message) = split_address(line.trim_end())?;
    let address = address.strip_suffix(':')?;
    if message == "Creating..." || message.starts_with("Still creating...") {
        return Some((address, Creation::Begun));
    }
    let rest = message.strip_prefix("Creation complete after ")?;
    let identity = rest.split_once(" [").and_then(|(_, rest)| rest.strip_suffix(']'));
    Some((address, Creation::Finished(identity.map(str::to_owned))))
}

/// Splits a line after its address, which has no space outside its quoted keys.
fn split_address(line: &str) -> Option<(&str, &str)> {
    split_outside_keys(line, ' ')
}

/// The last but one of the names in an address.
pub fn resource_type(mut address: &str) -> &str {
    let mut kind = address;
    while let Some((name, rest)) = split_outside_keys(address, '.') {
        (kind, address) = (name, rest);
    }
    kind
}

fn split_outside_keys(text: &str, separator: char) -> Option<(&str, &str)> {
    let (mut quoted, mut escaped) = (false, false);
    for (index, c) in text.char_indices() {
        match c {
            _ if escaped => escaped = false,
            '\\' if quoted => escaped = true,
            '"' => quoted = !quoted,
            _ if c == separator && !quoted => return Some((&text[..index], &text[index + 1..])),
            _ => {}
        }
    }
    None
}
