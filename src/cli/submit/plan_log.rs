//! Picks from the logs, as they pass, what a summary shows.
//!
//! The log is masked and hides sensitive values, which the JSON plan does not.

use crate::protocol::Phase;

const MAX_LINE_BYTES: usize = 2000;

/// Together these keep a summary under GitHub's 65,536 characters for a comment.
const MAX_PLAN_BYTES: usize = 36_000;
const MAX_ERROR_BYTES: usize = 8_000;
const MAX_RESOURCE_BYTES: usize = 12_000;

/// How the engines end the line that announces a resource, and what we call that.
const ACTIONS: [(&str, &str); 11] = [
    (" will be created", "create"),
    (" will be updated in-place", "update"),
    (" will be destroyed", "destroy"),
    (" is tainted, so must be replaced", "replace"),
    (" is tainted, so it must be replaced", "replace"),
    (" must be replaced", "replace"),
    (" will be replaced, as requested", "replace"),
    (" will be replaced due to changes in replace_triggered_by", "replace"),
    (" will be imported", "import"),
    (" will no longer be managed by Terraform, but will not be destroyed", "forget"),
    (" will be removed from the OpenTofu state but will not be destroyed", "forget"),
];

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
    fn push(&mut self, line: &str) {
        // With room for what Markdown puts around it.
        self.bytes += line.len() + 12;
        match self.bytes <= LIMIT {
            true => self.lines.push(line.to_owned()),
            false => self.lines_left_out += 1,
        }
    }
}

impl PlanLog {
    pub fn begin(&mut self, phase: Phase) {
        (self.section, self.is_plan) = (Section::Other, phase == Phase::Plan);
        self.line.clear();
    }

    /// `text` has no colours.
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
        let opens_plan = ["Terraform", "OpenTofu"].iter().any(|engine| {
            line.strip_prefix(engine).is_some_and(|rest| {
                rest == " will perform the following actions:"
                    || rest.starts_with(" detected the following changes")
            })
        });
        if unframed.starts_with("Error: ") {
            self.section = Section::Errors;
        } else if self.is_plan && (opens_plan || line == "Changes to Outputs:") {
            self.section = Section::Plan;
        } else if line.starts_with(['─', '╵']) || line.starts_with("error: ") {
            self.section = Section::Other;
        }
        match self.section {
            Section::Other => {}
            Section::Errors => self.errors.push(unframed),
            Section::Plan => {
                self.plan.push(line);
                if let Some(resource) = line.strip_prefix("  # ").and_then(resource) {
                    self.resources.push(&resource);
                }
            }
        }
    }
}

fn resource(announcement: &str) -> Option<String> {
    let known = ACTIONS.iter().find_map(|(ending, action)| {
        Some(format!("{action} {}", announcement.strip_suffix(ending)?))
    });
    known.or_else(|| Some(format!("move {}", announcement.split_once(" has moved to ")?.1)))
}
