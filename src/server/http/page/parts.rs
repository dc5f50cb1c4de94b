//! Small pieces that several pages show.

use jiff::Timestamp;
use maud::{Markup, html};

use super::request::PageRequest;
use crate::protocol::Changes;
use crate::server::model::{Lock, Mode, Run, Status, Verdict, Workspace, recovery_path, run_path};

/// The classes that colour a badge, a notice or a dot.
pub mod tone {
    pub const GOOD: &str = "good";
    pub const BAD: &str = "bad";
    pub const WARN: &str = "warn";
    pub const BUSY: &str = "busy";
    pub const IDLE: &str = "idle";
}

pub fn badge(tone: &str, text: &str) -> Markup {
    html! { span class={ "badge " (tone) } { (text) } }
}

/// Returns the tone and the words for a status.
pub fn describe(status: Status, run: &Run) -> (&'static str, &'static str) {
    let has_changes = run.progress.planned.has_changes;
    match status {
        Status::Pending => (tone::IDLE, "Pending"),
        Status::PlanQueued => (tone::IDLE, "Plan queued"),
        Status::Planning => (tone::BUSY, "Planning"),
        Status::Planned => (tone::WARN, "Needs confirmation"),
        Status::PlannedAndSaved => (tone::WARN, "Plan saved"),
        Status::Confirmed => (tone::IDLE, "Confirmed"),
        Status::ApplyQueued => (tone::IDLE, "Apply queued"),
        Status::Applying => (tone::BUSY, "Applying"),
        Status::Applied => (tone::GOOD, "Applied"),
        Status::PlannedAndFinished if run.options.validate_only => (tone::GOOD, "Valid"),
        Status::PlannedAndFinished if has_changes && run.drift_check => (tone::WARN, "Drifted"),
        Status::PlannedAndFinished if has_changes => (tone::GOOD, "Planned"),
        Status::PlannedAndFinished => (tone::GOOD, "No changes"),
        Status::Discarded => (tone::IDLE, "Discarded"),
        Status::Canceled => (tone::IDLE, "Canceled"),
        Status::Errored => (tone::BAD, "Errored"),
    }
}

/// Like [`describe`], for the run as it is now.
pub fn describe_run(run: &Run, workspace: &Workspace) -> (&'static str, &'static str) {
    if run.awaits_with_stale_plan(workspace) {
        return (tone::IDLE, "Stale");
    }
    if run.awaits_override() {
        return (tone::BAD, "Needs an override");
    }
    if run.life.status == Status::PlannedAndFinished && run.life.gate.verdict == Verdict::Failed {
        return (tone::BAD, "Failed its policies");
    }
    if run.life.is_held() && run.gate_needs_a_person() {
        return (tone::WARN, "Needs approval");
    }
    describe(run.life.status, run)
}

pub fn status(run: &Run, workspace: &Workspace) -> Markup {
    let (tone, text) = describe_run(run, workspace);
    badge(tone, text)
}

pub fn title(run: &Run) -> &str {
    match (run.message.trim(), run.life.mode) {
        ("", _) if run.options.destroy => "Destroy",
        ("", Mode::Speculative) => "Plan",
        ("", _) => "Plan and apply",
        (message, _) => message,
    }
}

pub fn counts(changes: Changes) -> Markup {
    let counts = [
        ("create", "+", changes.resource_additions, "add"),
        ("update", "~", changes.resource_changes, "change"),
        ("destroy", "−", changes.resource_destructions, "destroy"),
        ("import", "↓", changes.resource_imports, "import"),
    ];
    html! {
        span.counts {
            @for (class, sign, count, verb) in counts {
                @if count > 0 { span class=(class) title={ (count) " to " (verb) } { (sign) (count) } }
            }
        }
    }
}

/// Formats a duration in its largest unit, rounded down.
fn span_of(seconds: u64) -> String {
    match seconds {
        ..60 => format!("{seconds} s"),
        60..3600 => format!("{} min", seconds / 60),
        3600..172_800 => format!("{} h", seconds / 3600),
        _ => format!("{} days", seconds / 86_400),
    }
}

pub fn time(at: Timestamp, text: &str) -> Markup {
    html! { time datetime=(format!("{at:.0}")) title=(at.strftime("%F %T UTC")) { (text) } }
}

/// Shows a time relative to the present, such as `3 min ago` or `in 2 h`.
pub fn relative(at: Timestamp) -> Markup {
    let text = match at.duration_since(Timestamp::now()).as_secs() {
        -9..=0 => "just now".to_owned(),
        past @ ..0 => format!("{} ago", span_of(past.unsigned_abs())),
        ahead => format!("in {}", span_of(ahead.unsigned_abs())),
    };
    time(at, &text)
}

/// Shows a message as a sentence. The server's messages begin in lower case, and end without a
/// stop.
pub fn sentence(text: &str) -> Markup {
    let stop = if text.ends_with(char::is_alphanumeric) { "." } else { "" };
    let is_name = text.split(' ').next().is_some_and(|word| word.contains(['-', '/', '_']));
    html! { span.sentence[!is_name] { (text) (stop) } }
}

/// Links to the neighbours of this page of `total` items at `path`.
pub fn pager(request: &PageRequest, path: &str, total: usize) -> Markup {
    let page = request.page();
    let (number, last) = (page.number as usize, total.div_ceil(page.size as usize));
    let link = |number: usize| format!("{path}?{}", request.query_for_page(number));
    html! {
        @if last > 1 {
            nav.pager {
                @if number > 1 { a.button rel="prev" href=(link(last.min(number - 1))) { "Previous" } }
                span { "Page " (number) " of " (last) }
                @if number < last { a.button rel="next" href=(link(number + 1)) { "Next" } }
            }
        }
    }
}

pub fn lock_holder(workspace: &Workspace) -> Markup {
    let link = |run| html! { a href=(run_path(workspace, run)) { code { (run) } } };
    html! {
        @match &workspace.lock {
            None => "Its turn is coming.",
            Some(Lock::Run { run }) => { "The workspace is held by " (link(run)) "." }
            Some(Lock::Person { holder, reason, .. }) => {
                "The workspace was locked by " (holder.name)
                @if !reason.is_empty() { ": " q { (reason) } }
                "."
            }
            Some(Lock::Arriving { from }) => {
                "The workspace is a copy of " code { (from) } ". It can only plan until its cut-over."
            }
            Some(Lock::Stranded { run, .. }) => {
                "The workspace stays locked after " (link(run)) ", which may have left resources "
                "outside the state, until it is " a href=(recovery_path(workspace, run)) { "recovered" } "."
            }
        }
    }
}

/// Leads to the recovery of the workspace's lost apply, if it needs one.
pub fn recovery_notice(workspace: &Workspace) -> Markup {
    html! {
        @if let Some(run) = workspace.run_to_recover() {
            section.notice.with-form.warn {
                p {
                    @if matches!(workspace.lock, Some(Lock::Stranded { .. })) {
                        (lock_holder(workspace))
                    } @else {
                        "The apply of " code { (run) } " has left results that the state may lack."
                    }
                    small { code { (workspace.recover_command()) } }
                }
                a.button #recover href=(recovery_path(workspace, run)) { "Review the recovery" }
            }
        }
    }
}

/// A card with a table, whose last column stands at the right; or with `empty` if there are no rows.
pub fn table(headings: &[&str], rows: &[Markup], empty: &str) -> Markup {
    html! {
        section.card {
            @if rows.is_empty() {
                p.empty { (empty) }
            } @else {
                table {
                    thead { tr { @for (index, heading) in headings.iter().enumerate() {
                        th.end[index + 1 == headings.len()] { (heading) }
                    } } }
                    tbody { @for row in rows { (row) } }
                }
            }
        }
    }
}

/// Shows the beginning of a value that may be long.
pub fn excerpt(text: &str) -> Markup {
    const MAX_CHARS: usize = 2000;
    let shown: String = text.chars().take(MAX_CHARS).collect();
    html! { code.value { (shown) @if shown.len() < text.len() { "…" } } }
}

pub fn checkbox(name: &str, label: &str, is_checked: bool) -> Markup {
    html! { label.check { input type="checkbox" name=(name) checked[is_checked]; (label) } }
}

/// `options` are values with their labels.
pub fn select(name: &str, label: &str, options: &[(&str, &str)], chosen: &str) -> Markup {
    html! {
        label {
            (label)
            select name=(name) {
                @for (value, text) in options { option value=(value) selected[*value == chosen] { (text) } }
            }
        }
    }
}

/// One right of a user or a team, and the team that a user has it through.
pub fn right_row(right: &str, scope: &str, name: Option<&str>, team: Option<&str>) -> Markup {
    html! {
        tr {
            td.lead { "the " (scope) @if let Some(name) = name { " " strong { (name) } } }
            td { span.tag { (right) } }
            td.end.muted { @if let Some(team) = team { "through the team " (team) } }
        }
    }
}
