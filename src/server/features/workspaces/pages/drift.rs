//! What the pages say of a workspace's drift.

use humantime::format_duration;
use jiff::Timestamp;
use maud::{Markup, html};

use crate::server::authz::{Action, may};
use crate::server::base::Result;
use crate::server::http::page::parts::{badge, relative, tone};
use crate::server::http::page::request::PageRequest;
use crate::server::model::{Workspace, run_path, workspace_path};

pub fn drift_badge(workspace: &Workspace) -> Markup {
    let linked =
        |run, tone, text| html! { a href=(run_path(workspace, run)) { (badge(tone, text)) } };
    match (&workspace.drift.result, &workspace.drift.under_way) {
        (Some(result), _) if result.drifted() => linked(&result.run, tone::WARN, "Drifted"),
        (Some(result), _) if result.changes.is_some() => linked(&result.run, tone::GOOD, "In sync"),
        (Some(result), _) => linked(&result.run, tone::BAD, "Check failed"),
        (None, Some(check)) => linked(&check.run, tone::BUSY, "Checking"),
        _ if workspace.settings.assessments_enabled => html! { span.muted { "Not checked yet" } },
        _ => html! { span.muted { "Off" } },
    }
}

pub fn drift_card(request: &PageRequest, workspace: &Workspace) -> Result<Markup> {
    let (settings, state) = (&workspace.settings, &workspace.drift);
    let may_plan = may(request.principal()?, Action::CheckDrift, workspace);
    let path = format!("{}/check", workspace_path(workspace));
    Ok(html! {
        section.card #drift {
            h2 { "Drift" (drift_badge(workspace)) }
            dl {
                dt { "Checked" }
                dd { @if let Some(time) = state.checked_at { (relative(time)) } @else { "never" } }
                dt { "Schedule" }
                dd {
                    @if settings.assessments_enabled { "every " (format_duration(settings.assessment_interval())) }
                    @else { "off" }
                }
                @if let Some(due) = workspace.next_check() {
                    dt { "Next" }
                    dd { @if due > Timestamp::now() { (relative(due)) } @else { "due now" } }
                }
            }
            footer {
                @match workspace.checkable() {
                    Err(reason) => span.muted { "No check for now: " (reason) "." },
                    Ok(_) if may_plan => (request.form(&path, html! {
                        button #check { "Check now" }
                        @if state.result.as_ref().is_some_and(|result| result.drifted()) {
                            " " a.button #mend href={ (workspace_path(workspace)) "/new-run?kind=mend" } { "Mend" }
                        }
                    })),
                    Ok(_) => span.muted { "A check out of turn needs the right to plan." },
                }
            }
        }
    })
}
