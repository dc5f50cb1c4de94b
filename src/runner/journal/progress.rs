//! Finds the engine's messages about resources in its output, such as `ADDRESS: Creating...`.

use std::collections::HashSet;

use serde::Deserialize;

use crate::journal::Address;
use crate::journal::record::{Event, Progress};

/// A longer line loses its end, and with that its id.
const MAX_LINE_BYTES: usize = 16 << 10;

/// The most creations that are followed at once.
const MAX_UNDER_WAY: usize = 100_000;

const EVENTS: [(&str, Event); 7] = [
    ("Creating...", Event::Creating),
    ("Modifying...", Event::Updating),
    ("Destroying...", Event::Deleting),
    ("Provisioning with '", Event::Provisioning),
    ("Creation complete after ", Event::Created),
    ("Modifications complete after ", Event::Updated),
    ("Destruction complete after ", Event::Deleted),
];

pub struct Message {
    pub progress: Progress,
    pub resource_type: String,
    /// Whether this is the first message after the provider's answer.
    pub follows_answer: bool,
}

#[derive(Default)]
pub struct Messages {
    line: Vec<u8>,
    /// The addresses whose creation has begun, and of which nothing has been said since.
    creating: HashSet<String>,
}

impl Messages {
    pub fn read(&mut self, output: &[u8], mut take: impl FnMut(Message)) {
        for piece in output.split_inclusive(|&byte| byte == b'\n') {
            self.line.extend(piece.iter().take(MAX_LINE_BYTES - self.line.len()));
            if piece.ends_with(b"\n") {
                let line = std::mem::take(&mut self.line);
                self.message_in(&line).into_iter().for_each(&mut take);
            }
        }
    }

    fn message_in(&mut self, line: &[u8]) -> Option<Message> {
        // Every line of interest holds this, so a flood of other output is skipped cheaply.
        memchr::memmem::find(line, b": ")?;
        let mut progress = parse(&text_of(line)?)?;
        let resource_type = Address::parse(&progress.address)?.resource_type;
        let (event, address) = (progress.event(), &progress.address);
        let follows_answer = match event {
            Event::Creating if self.creating.len() < MAX_UNDER_WAY => {
                self.creating.insert(address.clone());
                false
            }
            // Later provisioners, and those of a deletion, say nothing new.
            Event::Provisioning => self.creating.remove(address).then_some(true)?,
            Event::Created => self.creating.remove(address),
            _ => !event.is_start(),
        };
        progress.id = progress.id.filter(|_| line.ends_with(b"\n"));
        Some(Message { progress, resource_type, follows_answer })
    }
}

/// The line without its colours, or the text of a line that `-json` printed.
fn text_of(line: &[u8]) -> Option<String> {
    #[derive(Deserialize)]
    struct JsonLine {
        #[serde(rename = "@message")]
        message: String,
    }
    if line.starts_with(b"{") {
        return serde_json::from_slice::<JsonLine>(line).ok().map(|line| line.message);
    }
    Some(anstream::adapter::strip_str(str::from_utf8(line).ok()?).to_string())
}

/// Parses `ADDRESS: MESSAGE [id=ID]`, but not a provisioner's `ADDRESS (local-exec): OUTPUT`.
fn parse(line: &str) -> Option<Progress> {
    let (address, rest) = Address::split_line(line.trim_end())?;
    let (address, deposed, text) = match rest.strip_prefix("(deposed object ") {
        Some(rest) => rest.split_once("): ").map(|(key, text)| (address, key, text))?,
        None => (address.strip_suffix(':')?, "", rest),
    };
    let (_, event) = EVENTS.into_iter().find(|(opening, _)| text.starts_with(opening))?;
    let id = text.split_once(" [").and_then(|(_, it)| it.strip_prefix("id=")?.strip_suffix(']'));
    Some(Progress {
        address: address.to_owned(),
        deposed: deposed.to_owned(),
        event: event.into(),
        id: id.map(str::to_owned),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_are_found_through_colour_json_and_any_split() {
        let output = "\x1b[0m\x1b[1mt.a[\"x: y\"]: Creating...\x1b[0m\n\
            t.a[\"x: y\"]: Provisioning with 'local-exec'...\n\
            t.a[\"x: y\"] (local-exec): t.b: Creation complete after 0s [id=false]\n\
            t.a[\"x: y\"]: Provisioning with 'file'...\n\
            t.a[\"x: y\"]: Creation complete after 1m2s [id=a [b]]\r\n\
            data.t.d: Creating...\n\
            t.b: Still creating... [10s elapsed]\n\
            t.c (deposed object 0a1b2c3d): Destroying... [name=n]\n\
            {\"@level\":\"info\",\"@message\":\"module.m.t.e: Modifications complete after 0s [id=\\\"]\"}\n";
        let expected = [
            ("t.a[\"x: y\"]", "", Event::Creating, None, false),
            ("t.a[\"x: y\"]", "", Event::Provisioning, None, true),
            ("t.a[\"x: y\"]", "", Event::Created, Some("a [b]"), false),
            ("t.c", "0a1b2c3d", Event::Deleting, None, false),
            ("module.m.t.e", "", Event::Updated, Some("\""), true),
        ];
        for size in 1..output.len() {
            let (mut messages, mut found) = (Messages::default(), Vec::new());
            output.as_bytes().chunks(size).for_each(|it| messages.read(it, |it| found.push(it)));
            let found: Vec<_> = (found.iter())
                .map(|Message { progress: it, follows_answer, .. }| {
                    (&*it.address, &*it.deposed, it.event(), it.id.as_deref(), *follows_answer)
                })
                .collect();
            assert_eq!(found, expected);
        }
    }
}
