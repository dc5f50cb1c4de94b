//! Reads a step's output as it passes, for the few facts that only the output gives.

use crate::protocol::Changes;

/// How much of a line is kept. The lines that matter are far shorter.
const MAX_LINE_BYTES: usize = 512;

const MAX_ERROR_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct Summary {
    /// The counts of the last `Plan:` or `Apply complete!` line.
    pub changes: Changes,
    /// The counts of the first `Apply complete!` line. A later one may be part of an output's
    /// value.
    pub completed: Option<Changes>,
    /// Whether the engine listed changes. A plan that changes only outputs has no counts.
    pub lists_changes: bool,
    pub mentions_ssh: bool,
    pub misses_module: bool,
    pub misses_file: bool,
    /// The output from its first error on.
    pub errors: Vec<u8>,
    /// The last line that has a colon, as a script's complaint does.
    pub last_line: Vec<u8>,
    line: Vec<u8>,
}

impl Summary {
    pub fn read(&mut self, mut output: &[u8]) {
        while !output.is_empty() {
            let end = memchr::memchr(b'\n', output);
            let (piece, rest) = output.split_at(end.map_or(output.len(), |end| end + 1));
            self.line
                .extend_from_slice(&piece[..piece.len().min(MAX_LINE_BYTES - self.line.len())]);
            if end.is_some() {
                self.end_line();
            }
            output = rest;
        }
    }

    fn end_line(&mut self) {
        let mut is_error = !self.errors.is_empty();
        // Every line of interest holds a colon, so other lines are skipped cheaply.
        if memchr::memchr(b':', &self.line).is_some() {
            self.last_line.clone_from(&self.line);
            let line = String::from_utf8_lossy(&self.line);
            is_error |= line.contains("Error: ");
            self.mentions_ssh |= line.contains("ssh://");
            self.misses_module |= line.contains("Unreadable module directory");
            self.misses_file |= line.contains("no file exists at");
            if line.starts_with(['\x1b', 'P', 'A', 'C', 'D', '{']) {
                let line = anstream::adapter::strip_str(&line).to_string();
                let text = message_of(&line).unwrap_or(&line);
                self.lists_changes |=
                    line.starts_with("Plan: ") || line.starts_with("Changes to Outputs:");
                if let Some(changes) = counts(text) {
                    self.changes = changes;
                    if !text.starts_with("Plan: ") {
                        self.completed.get_or_insert(changes);
                    }
                }
            }
        }
        if is_error && self.errors.len() < MAX_ERROR_BYTES {
            self.errors.extend(&self.line);
        }
        self.line.clear();
    }
}

/// The text of a line that `-json` printed. The line may have been cut short, so it is not parsed.
fn message_of(line: &str) -> Option<&str> {
    line.strip_prefix(r#"{"@level":"info","@message":""#)?.split('"').next()
}

fn counts(line: &str) -> Option<Changes> {
    let list = ["Plan: ", "Apply complete! Resources: ", "Destroy complete! Resources: "]
        .iter()
        .find_map(|opening| line.strip_prefix(opening))?;
    let mut changes = Changes::default();
    for item in list.split([',', '.']) {
        let Some((number, verb)) = item.trim().split_once(' ') else { continue };
        let count = match verb {
            "to add" | "added" => &mut changes.resource_additions,
            "to change" | "changed" => &mut changes.resource_changes,
            "to destroy" | "destroyed" => &mut changes.resource_destructions,
            "to import" | "imported" => &mut changes.resource_imports,
            _ => continue,
        };
        *count = number.parse().ok()?;
    }
    Some(changes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_are_read_through_colour_and_any_split() {
        let output = b"\x1b[1mPlan:\x1b[0m \x1b[0m4 to import, 1 to add, 2 to change, 3 to destroy.\n  + out = \"x\nPlan 9\"\n    Plan: 9 to add.\n";
        for size in 1..output.len() {
            let mut summary = Summary::default();
            output.chunks(size).for_each(|chunk| summary.read(chunk));
            let Changes {
                resource_additions,
                resource_changes,
                resource_destructions,
                resource_imports,
                ..
            } = summary.changes;
            assert_eq!(
                [resource_additions, resource_changes, resource_destructions, resource_imports],
                [1, 2, 3, 4]
            );
        }
    }
}
