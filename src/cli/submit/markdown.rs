//! A run's summary for a merge request.
//!
//! Text from the configuration always stands inside code and never at the start of a line, where
//! GitLab would run `/merge` as a quick action of the commenter.

use super::report::Report;
use crate::logs::{Excerpt, MAX_POLICY_BYTES, PlanLog};
use crate::markdown::as_diff;

const MAX_REASON_CHARS: usize = 1000;

pub fn summary(report: &Report, log: &PlanLog) -> String {
    let mut parts = vec![
        format!("### {}", report.headline()),
        format!("Workspace {}, [{}](<{}>)", code(&report.workspace), report.run_id, report.url),
    ];
    if let Some(error) = &report.error {
        let reason: String = error.chars().take(MAX_REASON_CHARS).collect();
        let lines = log.errors.lines.iter().map(String::as_str).chain(reason.lines());
        parts.push(fenced(
            "text",
            lines.map(|line| format!(" {}", line.replace('\r', " "))).collect(),
        ));
    }
    if let Some(check) = &report.policies {
        let mut shown = Excerpt::<MAX_POLICY_BYTES>::default();
        check.text.lines().for_each(|line| shown.push(&format!(" {line}")));
        let is_cut = shown.lines_left_out > 0;
        parts.push(fenced("text", shown.lines));
        parts.extend(is_cut.then(|| "The run's page has all that the policies found.".to_owned()));
    }
    let resources = log.resources.lines.iter().filter_map(|line| line.split_once(' '));
    let resources = resources.map(|(action, address)| match action {
        "destroy" | "replace" => format!("- **{action}** {}", code(address)),
        _ => format!("- {action} {}", code(address)),
    });
    parts.push(resources.collect::<Vec<_>>().join("\n"));
    parts.push(rest(&log.resources, "resources"));
    if !log.plan.lines.is_empty() {
        parts.push("<details><summary>The plan</summary>".to_owned());
        parts.push(fenced("diff", log.plan.lines.iter().map(|line| as_diff(line)).collect()));
        parts.push(rest(&log.plan, "lines"));
        parts.push("</details>".to_owned());
    }
    parts.extend(report.next_command().map(|command| format!("Apply it with `{command}`.")));
    parts.retain(|part| !part.is_empty());
    parts.join("\n\n") + "\n"
}

fn rest<const LIMIT: usize>(excerpt: &Excerpt<LIMIT>, noun: &str) -> String {
    match excerpt.lines_left_out {
        0 => String::new(),
        count => format!("The run's log has {count} more {noun}."),
    }
}

/// A longer run of backticks than any in `text`, so that `text` cannot close its own code span.
fn backticks(text: &str, least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}

fn code(text: &str) -> String {
    let quotes = backticks(text, 1);
    let space = if quotes.len() > 1 { " " } else { "" };
    format!("{quotes}{space}{text}{space}{quotes}")
}

fn fenced(language: &str, lines: Vec<String>) -> String {
    let text = lines.join("\n");
    let fence = backticks(&text, 3);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end())
}
