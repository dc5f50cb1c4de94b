//! Writes the comment on a pull request.
//!
//! Whatever a repository's authors can influence stands inside code, and never at the start of a line.
//! So it cannot become markup, a mention, or a quick action that GitLab would run as the commenter.

use anstream::adapter::strip_str;
use maud::html;

use super::hosts::StatusState;
use crate::markdown::as_diff;

/// No more of one plan is ever shown.
const MAX_PLAN_BYTES: usize = 64 << 10;
const MAX_CELL_CHARS: usize = 200;
const MAX_NOTE_CHARS: usize = 2000;
/// Room for the sentences that say what was left out.
const RESERVE_BYTES: usize = 300;
/// A plan is left out if there is less room than this for it, with its frame.
const SMALLEST_SHARE_BYTES: usize = 1000;

#[derive(Clone, Debug, Default)]
pub struct Report {
    pub commit: String,
    pub is_merged: bool,
    pub note: Option<Note>,
    pub rows: Vec<ReportRow>,
}

/// Something about the pull request as a whole, such as a conflict.
#[derive(Clone, Debug, Default)]
pub struct Note {
    pub text: String,
    /// A label, and a path on the server.
    pub link: Option<(String, String)>,
}

#[derive(Clone, Debug, Default)]
pub struct ReportRow {
    pub workspace: String,
    /// The page of the run or the workspace, relative to the server's address.
    pub path: String,
    pub state: StatusState,
    pub outcome: String,
    pub counts: Option<Counts>,
    pub policies: Option<String>,
    /// The masked plan, or the error.
    pub plan: Option<String>,
    pub may_be_public: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    pub add: u64,
    pub change: u64,
    pub destroy: u64,
    pub import: u64,
}

pub struct Audience<'a> {
    pub marker: &'a str,
    pub origin: &'a str,
    /// The most bytes that the comment may have.
    pub limit: usize,
    pub is_public: bool,
}

impl Audience<'_> {
    fn link(&self, label: &str, path: &str) -> String {
        format!("[{label}](<{}/{}>)", self.origin, path.trim_start_matches('/'))
    }
}

pub fn render(report: &Report, audience: &Audience) -> String {
    let commit = code(&report.commit.chars().take(10).collect::<String>());
    let what = if report.is_merged { "merged as" } else { "plan of" };
    let mut text = format!("{}\n### Outrider: {what} {commit}\n\n", audience.marker);
    if let Some(Note { text: note, link }) = &report.note {
        let link = link.as_ref().map(|(label, path)| audience.link(&cell(label), path));
        text += &format!("> {} {}\n\n", words(note, MAX_NOTE_CHARS), link.unwrap_or_default());
    } else if report.rows.is_empty() {
        text += "No workspace is affected any more.\n";
    }
    let limit = audience.limit - RESERVE_BYTES;
    text += &table(&report.rows, audience, limit.saturating_sub(text.len()));

    let with_plans =
        report.rows.iter().filter(|row| row.plan.as_ref().is_some_and(|it| !it.is_empty()));
    let (shown, withheld): (Vec<_>, Vec<_>) =
        with_plans.partition(|row| row.may_be_public || !audience.is_public);
    let folds = folds(&shown, audience, limit.saturating_sub(text.len()));
    text.extend(folds.iter().flatten().map(String::as_str));
    if folds.iter().any(Option::is_none) {
        text += "Some plans do not fit here; follow the links.\n\n";
    }
    if !withheld.is_empty() {
        text += "This repository is public, so follow the links for the plans.\n";
    }
    text
}

/// If not all rows fit in `room`, those that failed are kept first.
fn table(rows: &[ReportRow], audience: &Audience, room: usize) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let has_policies = rows.iter().any(|row| row.policies.is_some());
    let (heading, rule) = if has_policies { (" Policies |", "---|") } else { ("", "") };
    let mut text = format!("| Workspace | Result | Changes |{heading}\n|---|---|---|{rule}\n");
    let line = |row: &ReportRow| {
        let sign = match row.state {
            StatusState::Pending => "⏳",
            StatusState::Success => "✅",
            StatusState::Failure => "❌",
        };
        let mut cells = vec![
            audience.link(&code(&row.workspace), &row.path),
            format!("{sign} {}", cell(&row.outcome)),
            row.counts.map(changes).unwrap_or_default(),
        ];
        cells.extend(has_policies.then(|| cell(row.policies.as_deref().unwrap_or_default())));
        format!("| {} |\n", cells.join(" | "))
    };
    let mut lines: Vec<_> = rows.iter().map(|row| (row.state, line(row))).collect();
    if text.len() + lines.iter().map(|(_, line)| line.len()).sum::<usize>() > room {
        lines.sort_by_key(|(state, _)| *state != StatusState::Failure);
    }
    for (index, (_, line)) in lines.iter().enumerate() {
        if text.len() + line.len() > room {
            let rest = lines.len() - index;
            return format!(
                "{text}\n{rest} more workspaces do not fit here; see the statuses.\n\n"
            );
        }
        text += line;
    }
    text + "\n"
}

fn changes(Counts { add, change, destroy, import }: Counts) -> String {
    let all = [(import, "import"), (add, "add"), (change, "change"), (destroy, "destroy")];
    let part = |(count, verb)| match verb {
        "destroy" => format!("**{count} to {verb}**"),
        _ => format!("{count} to {verb}"),
    };
    let parts: Vec<_> = all.into_iter().filter(|(count, _)| *count > 0).map(part).collect();
    if parts.is_empty() { "None to resources".to_owned() } else { parts.join(", ") }
}

/// Shares `room` evenly among the plans. What a short one leaves goes to the longer ones.
fn folds(rows: &[&ReportRow], audience: &Audience, mut room: usize) -> Vec<Option<String>> {
    let mut order: Vec<_> = (0..rows.len()).collect();
    order.sort_by_key(|&index| rows[index].plan.as_ref().map(String::len));
    let mut folds = vec![None; rows.len()];
    for (done, index) in order.into_iter().enumerate() {
        let share = (room / (rows.len() - done)).max(SMALLEST_SHARE_BYTES).min(room);
        folds[index] = fold(rows[index], audience, share.min(MAX_PLAN_BYTES));
        room -= folds[index].as_ref().map_or(0, String::len);
    }
    folds
}

fn fold(row: &ReportRow, audience: &Audience, room: usize) -> Option<String> {
    let name: String = row.workspace.chars().filter(|c| !c.is_control()).collect();
    let summary = html! { summary { code { (name) } } }.into_string();
    let mut text = format!("<details>{summary}\n\n```diff\n");
    let rest = format!("{}\n\n", audience.link("The run has the rest.", &row.path));
    let end = |rest: &str| format!("```\n\n{rest}</details>\n\n");
    let room = room.checked_sub(end(&rest).len()).filter(|room| *room > text.len())?;
    let plan = strip_str(row.plan.as_deref()?).to_string();
    for line in plan.trim_matches('\n').lines() {
        let line = as_diff(&line.replace(is_line_break, " "));
        if text.len() + line.len() >= room {
            return Some(text + &end(&rest));
        }
        text.extend([&line, "\n"]);
    }
    Some(text + &end(""))
}

fn is_line_break(c: char) -> bool {
    (c.is_control() && c != '\t') || matches!(c, '\u{2028}' | '\u{2029}')
}

fn cell(text: &str) -> String {
    words(text, MAX_CELL_CHARS)
}

/// One line, in which every word that is more than letters and digits is code. Escaping would not do,
/// since hosts look for mentions and references after they have undone it.
fn words(text: &str, limit: usize) -> String {
    let text: String = strip_str(text).to_string().chars().take(limit).collect();
    let word = |word: &str| {
        let (core, punctuation) = word.split_at(word.trim_end_matches([',', '.', ';', ':']).len());
        // A host would shorten a commit's hash, which people have to copy whole.
        let is_hash = core.len() >= 40;
        if !is_hash && core.chars().all(|c| c.is_alphanumeric() || "'()".contains(c)) {
            word.to_owned()
        } else {
            code(core.trim_matches('`')) + punctuation
        }
    };
    text.split_whitespace().map(word).collect::<Vec<_>>().join(" ")
}

/// Even in code, a backtick would end the span and a bar the table's cell.
fn code(text: &str) -> String {
    let text = text.replace('`', "'").replace('|', "¦").replace(is_line_break, " ");
    if text.is_empty() { text } else { format!("`{text}`") }
}
