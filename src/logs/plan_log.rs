//! Collects the lines for a summary or a comment while the logs stream past.
//!
//! The summary is taken from the log because the log hides sensitive values, and the JSON plan does
//! not.

use super::plan_lines::{announced, heading, opens_changes};
use crate::protocol::{ChangeList, Phase};

const MAX_LINE_BYTES: usize = 2000;

/// Together these keep a summary under GitHub's 65,536 characters for a comment.
const MAX_PLAN_BYTES: usize = 36_000;
const MAX_ERROR_BYTES: usize = 8_000;
const MAX_RESOURCE_BYTES: usize = 12_000;
pub const MAX_POLICY_BYTES: usize = 6_000;

#[derive(Default)]
pub struct PlanLog {
    /// Each line is an action, a space and an address.
    pub resources: Excerpt<MAX_RESOURCE_BYTES>,
    pub plan: Excerpt<MAX_PLAN_BYTES>,
    pub errors: Excerpt<MAX_ERROR_BYTES>,
    section: Section,
    is_plan: bool,
    line: Vec<u8>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Section {
    #[default]
    Other,
    Plan,
    /// The plan's totals and its changes to outputs. The next line that is not indented ends the
    /// plan.
    Totals,
    Errors,
}

/// The first lines of something, up to `LIMIT` bytes.
#[derive(Default)]
pub struct Excerpt<const LIMIT: usize> {
    pub lines: Vec<String>,
    pub lines_left_out: usize,
    bytes: usize,
}

impl<const LIMIT: usize> Excerpt<LIMIT> {
    #[cfg(feature = "server")]
    pub fn text(&self) -> String {
        let rest = (self.lines_left_out > 0)
            .then(|| format!("\n… and {} more lines", self.lines_left_out));
        self.lines.join("\n").trim_end().to_owned() + &rest.unwrap_or_default()
    }

    pub fn push(&mut self, line: &str) {
        // The count includes room for the Markdown around the line.
        self.bytes += line.len() + 2 * line.matches('`').count() + 12;
        if self.bytes <= LIMIT {
            self.lines.push(line.to_owned());
        } else {
            self.lines_left_out += 1;
        }
    }
}

impl PlanLog {
    pub fn begin(&mut self, phase: Phase) {
        (self.section, self.is_plan) = (Section::Other, phase == Phase::Plan);
        self.line.clear();
    }

    /// Replaces the resources that were read from the log with the agent's exact list.
    pub fn take_resources_from(&mut self, list: &ChangeList) {
        self.resources = Excerpt { lines_left_out: list.left_out, ..Excerpt::default() };
        for change in list.changes.iter().filter(|change| change.action != "read") {
            self.resources.push(&format!("{} {}", change.action, change.address));
        }
    }

    /// Takes the next piece of the log, from which colour codes have been stripped.
    pub fn read(&mut self, text: &[u8]) {
        for piece in text.split_inclusive(|&byte| byte == b'\n') {
            self.line.extend(piece.iter().take(MAX_LINE_BYTES - self.line.len()));
            if piece.ends_with(b"\n") {
                let line = String::from_utf8_lossy(&self.line).replace(char::is_control, " ");
                self.line.clear();
                self.note(line.trim_end());
            }
        }
    }

    fn note(&mut self, line: &str) {
        let unframed =
            line.strip_prefix('│').map_or(line, |rest| rest.strip_prefix(' ').unwrap_or(rest));
        if unframed.starts_with("Error: ") {
            self.section = Section::Errors;
        } else if self.is_plan && opens_changes(line) {
            self.section = Section::Plan;
        } else if self.is_plan && (line.starts_with("Plan: ") || line == "Changes to Outputs:") {
            self.section = Section::Totals;
        } else if line.starts_with(['─', '╷', '╵'])
            || ["error: ", "Time: "].iter().any(|ours| line.starts_with(ours))
            || (self.section == Section::Totals && line.starts_with(|c| c != ' '))
        {
            self.section = Section::Other;
        }
        match self.section {
            Section::Other => {}
            Section::Errors => self.errors.push(unframed),
            Section::Totals => self.plan.push(line),
            Section::Plan => {
                self.plan.push(line);
                if let Some((action, address)) = heading(line).and_then(announced) {
                    self.resources.push(&format!("{action} {address}"));
                }
            }
        }
    }
}
