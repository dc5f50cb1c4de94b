//! The list of workspaces, and its filters.

use axum::response::Response;
use maud::{Markup, html};

use super::drift::drift_badge;
use crate::server::base::{Failure, Page, Result};
use crate::server::features::projects;
use crate::server::features::workspaces::search::WorkspaceSearch;
use crate::server::features::workspaces::service;
use crate::server::http::page::layout::{Tab, page};
use crate::server::http::page::parts::{self, badge, pager, relative, select, table, tone};
use crate::server::http::page::request::{PageRequest, query_string};
use crate::server::model::{
    DriftState, Lock, Project, Run, Status, Workspace, run_path, workspace_path,
};

/// No name or tag is this long, and SQLite refuses a very long pattern.
const MAX_SEARCH_CHARS: usize = 1000;
const FILTERS: [&str; 5] = ["q", "project", "tag", "status", "drift"];
const DRIFTS: [(&str, &str, DriftState); 3] = [
    ("drifted", "Drifted", DriftState::Drifted),
    ("in-sync", "In sync", DriftState::InSync),
    ("failed", "Check failed", DriftState::Failed),
];
const STATUSES: [(&str, &str, &[Status]); 5] = [
    ("waiting", "Needs confirmation", &[Status::Planned, Status::PlannedAndSaved]),
    (
        "running",
        "Queued or running",
        &[
            Status::Pending,
            Status::PlanQueued,
            Status::Planning,
            Status::Confirmed,
            Status::ApplyQueued,
            Status::Applying,
        ],
    ),
    ("done", "Applied, or no changes", &[Status::Applied, Status::PlannedAndFinished]),
    ("errored", "Errored", &[Status::Errored]),
    ("stopped", "Canceled or discarded", &[Status::Canceled, Status::Discarded]),
];

/// The value of the filter `name`, out of `options`. `None` if the filter is not set.
fn chosen<T: Clone>(
    request: &PageRequest,
    name: &str,
    options: &[(&str, &str, T)],
) -> Result<Option<T>> {
    let given = request.field(name);
    match options.iter().find(|(value, ..)| *value == given) {
        None if !given.is_empty() => {
            Err(Failure::invalid(format!("there is no such {name}; choose one from the list")))
        }
        found => Ok(found.map(|(.., meaning)| meaning.clone())),
    }
}

fn filter<T>(
    request: &PageRequest,
    name: &str,
    label: &str,
    options: &[(&str, &str, T)],
) -> Markup {
    let options = options.iter().map(|(value, text, _)| (*value, *text));
    select(
        name,
        label,
        &Vec::from_iter([("", "Any")].into_iter().chain(options)),
        request.field(name),
    )
}

pub async fn show(request: PageRequest) -> Result<Response> {
    let (context, principal) = (&request.context, request.principal()?);
    let text = |name| {
        Some(String::from_iter(request.field(name).chars().take(MAX_SEARCH_CHARS)))
            .filter(|it| !it.is_empty())
    };
    let projects =
        projects::service::list_projects(context, principal, &Default::default(), Page::ALL)
            .await?
            .items;
    let of_projects =
        Vec::from_iter(projects.iter().map(|it| (it.id.as_str(), it.name.as_str(), it.id.clone())));
    let search = WorkspaceSearch {
        project: chosen(&request, "project", &of_projects)?,
        drift: chosen(&request, "drift", &DRIFTS)?,
        name_or_tag_part: text("q"),
        tags: text("tag").map(|tag| tag.replace('\0', "")).into_iter().collect(),
        run_statuses: chosen(&request, "status", &STATUSES)?.map(<[Status]>::to_vec),
        ..WorkspaceSearch::default()
    };
    let found = service::list_workspaces(context, principal, &search, request.page()).await?;
    let mut rows = Vec::new();
    for workspace in &found.items {
        let project = projects.iter().find(|it| it.id == workspace.project && !it.is_default());
        rows.push(row(
            workspace,
            project,
            service::get_current_run(context, workspace).await?.as_ref(),
        ));
    }
    let is_filtered = FILTERS.iter().any(|name| !request.field(name).is_empty());
    let empty = if is_filtered {
        "No workspace matches."
    } else {
        "There is no workspace that you may read. “terraform init” creates one."
    };
    let content = html! {
        header.heading { h1 { "Workspaces " span.count { (found.total) } } }
        form.filters action="app" role="search" {
            label { "Name" input type="search" name="q" value=(request.field("q")) placeholder="Part of a name or a tag"; }
            @if projects.len() > 1 { (filter(&request, "project", "Project", &of_projects)) }
            label { "Tag" input name="tag" value=(request.field("tag")); }
            (filter(&request, "status", "Status", &STATUSES))
            (filter(&request, "drift", "Drift", &DRIFTS))
            button #filter { "Filter" }
            @if is_filtered { a.button href="app" { "Clear" } }
        }
        (table(&["Workspace", "Status", "Drift", "Last run"], &rows, empty))
        (pager(&request, "app", found.total as usize))
    };
    Ok(page(&request, Tab::Workspaces, "Workspaces", content))
}

fn row(workspace: &Workspace, project: Option<&Project>, run: Option<&Run>) -> Markup {
    let settings = &workspace.settings;
    html! {
        tr {
            td.lead {
                @if let Some(project) = project { span.muted { (project.name) " / " } }
                a href=(workspace_path(workspace)) { strong { (workspace.name) } }
                @for tag in &settings.tags { " " a.tag href={ "app?" (query_string(&[("tag", tag)])) } { (tag) } }
                @if !settings.description.is_empty() { small { (settings.description) } }
            }
            td {
                @match run {
                    Some(run) => a href=(run_path(workspace, &run.id)) { (parts::status(run, workspace)) },
                    None if settings.local_execution => span.muted { "Runs locally" },
                    None if workspace.current_state.is_some() => span.muted { "Has state, no run yet" },
                    None if settings.execution.own_backend => span.muted { "No run yet" },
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
    matches!(
        workspace.lock,
        Some(Lock::Person { .. } | Lock::Stranded { .. } | Lock::Arriving { .. })
    )
}
