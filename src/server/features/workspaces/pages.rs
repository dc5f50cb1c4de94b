//! The list of workspaces, and one workspace with its runs.

use axum::response::Response;
use humantime::format_duration;
use jiff::Timestamp;
use maud::{Markup, html};

use super::search::WorkspaceSearch;
use super::service;
use crate::protocol::FROM_FILE;
use crate::server::authz::{Action, may};
use crate::server::base::Result;
use crate::server::features::runs;
use crate::server::http::Route;
use crate::server::http::page::layout::{Tab, page};
use crate::server::http::page::parts::{self, badge, counts, lock_holder, pager, relative, tone};
use crate::server::http::page::request::PageRequest;
use crate::server::model::{Lock, Run, Workspace, run_path, workspace_path};

/// No name or tag is this long, and SQLite refuses a very long pattern.
const MAX_SEARCH_CHARS: usize = 1000;

async fn list(request: PageRequest) -> Result<Response> {
    let context = &request.context;
    let text: String = request.field("q").chars().take(MAX_SEARCH_CHARS).collect();
    let name_or_tag_part = (!text.is_empty()).then_some(text);
    let search = WorkspaceSearch { name_or_tag_part, ..WorkspaceSearch::default() };
    let found =
        service::list_workspaces(context, request.principal()?, &search, request.page()).await?;
    let mut rows = Vec::new();
    for workspace in &found.items {
        let run = service::get_current_run(context, workspace).await?;
        rows.push(row(workspace, run.as_ref()));
    }
    let content = html! {
        header.heading {
            h1 { "Workspaces " span.count { (found.total) } }
            form action="app" role="search" {
                input type="search" name="q" value=(request.field("q")) placeholder="Find by name or tag"
                    aria-label="Find by name or tag";
            }
        }
        section.card {
            @if !rows.is_empty() {
                table {
                    thead { tr { th { "Workspace" } th { "Status" } th { "Drift" } th.end { "Last run" } } }
                    tbody { @for row in rows { (row) } }
                }
            } @else if search.name_or_tag_part.is_none() {
                p.empty { "There is no workspace that you may read. " code { "terraform init" } " creates one." }
            } @else {
                p.empty { "No workspace matches." }
            }
        }
        (pager(&request, "app", found.total as usize))
    };
    Ok(page(&request, Tab::Workspaces, "Workspaces", content))
}

fn row(workspace: &Workspace, run: Option<&Run>) -> Markup {
    let settings = &workspace.settings;
    html! {
        tr {
            td.lead {
                a href=(workspace_path(workspace)) { strong { (workspace.name) } }
                @for tag in &settings.tags { " " span.tag { (tag) } }
                @if !settings.description.is_empty() { small { (settings.description) } }
            }
            td {
                @match run {
                    Some(run) => a href=(run_path(workspace, &run.id)) { (parts::status(run, workspace)) },
                    None if settings.local_execution => span.muted { "Runs locally" },
                    None => span.muted { "Never applied" },
                }
                @if is_held_up(workspace) { " " (badge(tone::WARN, "Locked")) }
            }
            td data-label="Drift" { (drift_badge(workspace)) }
            td.end.muted { @if let Some(run) = run { (relative(run.created_at)) } }
        }
    }
}

fn is_held_up(workspace: &Workspace) -> bool {
    matches!(workspace.lock, Some(Lock::Person { .. } | Lock::Stranded { .. }))
}

fn drift_badge(workspace: &Workspace) -> Markup {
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

async fn show(request: PageRequest) -> Result<Response> {
    let workspace = request.workspace().await?;
    let runs = runs::service::runs_of(&request.context, &workspace.id, request.page()).await?;
    let content = html! {
        nav.trail { a href="app" { "Workspaces" } }
        header.heading {
            div {
                h1 { (workspace.name) }
                @if !workspace.settings.description.is_empty() { p.muted { (workspace.settings.description) } }
            }
        }
        @if matches!(workspace.lock, Some(Lock::Person { .. })) {
            p.notice.warn { (lock_holder(&workspace)) }
        }
        (parts::recovery_notice(&workspace))
        div.columns {
            aside { (drift_card(&request, &workspace)?) (settings_card(&workspace)) }
            div {
                section.card {
                    @if runs.items.is_empty() {
                        p.empty { "No runs yet. " code { "terraform plan" } " starts one." }
                    } @else {
                        table {
                            thead { tr { th { "Run" } th { "Status" } th { "Changes" } th.end { "Queued" } } }
                            tbody { @for run in &runs.items { (run_row(&workspace, run)) } }
                        }
                    }
                }
                (pager(&request, &workspace_path(&workspace), runs.total as usize))
            }
        }
    };
    Ok(page(&request, Tab::Workspaces, &workspace.name, content))
}

fn run_row(workspace: &Workspace, run: &Run) -> Markup {
    html! {
        tr {
            td.lead {
                a href=(run_path(workspace, &run.id)) { strong { (parts::title(run)) } }
                small { code { (run.id) } " · " (run.created_by.name) }
            }
            td { (parts::status(run, workspace)) }
            td { (counts(run.progress.planned)) }
            td.end.muted { (relative(run.created_at)) }
        }
    }
}

fn drift_card(request: &PageRequest, workspace: &Workspace) -> Result<Markup> {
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
                    Ok(_) if may_plan => (request.form(&path, html! { button #check { "Check now" } })),
                    Ok(_) => span.muted { "A check out of turn needs the right to plan." },
                }
            }
        }
    })
}

fn settings_card(workspace: &Workspace) -> Markup {
    let (settings, execution) = (&workspace.settings, &workspace.settings.execution);
    html! {
        section.card {
            h2 { "Settings" }
            dl {
                dt { "Engine" }
                dd {
                    @match (execution.engine, &execution.engine_version) {
                        (Some(engine), _) => (engine),
                        (None, Some(version)) if version != FROM_FILE => "Terraform",
                        (None, _) => "that of the CLI, or else of the state",
                    }
                    @if let Some(version) = &execution.engine_version { " " (version) }
                }
                @if !execution.working_directory.is_empty() {
                    dt { "Directory" } dd { code { (execution.working_directory) } }
                }
                dt { "Applies" }
                dd { @if settings.auto_apply { "automatically" } @else { "when confirmed" } }
                dt { "State" }
                dd { @if execution.own_backend { "in its own backend" } @else { "on this server" } }
            }
        }
    }
}

pub fn routes() -> Vec<Route> {
    let home = |request: PageRequest| async move { Ok(request.redirect("app")) };
    vec![
        Route::page("/", home),
        Route::page("/app/", home),
        Route::page("/app", list),
        Route::page("/app/{org}/{name}", show),
    ]
}
