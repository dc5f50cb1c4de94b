//! What stands around each page of a workspace, and around each page of the site.

use axum::response::Response;
use maud::{Markup, html};

use super::layout::{Tab, page};
use super::parts::{lock_holder, recovery_notice};
use super::request::PageRequest;
use crate::server::authz::{Action, may};
use crate::server::model::{Lock, Workspace, workspace_path};

/// Each section's name, the end of its path, and what it takes to read it.
const OF_WORKSPACE: [(&str, &str, Action); 7] = [
    ("Runs", "", Action::ReadWorkspace),
    ("Outputs", "/outputs", Action::ReadWorkspace),
    ("Resources", "/resources", Action::ReadState),
    ("States", "/states", Action::ReadStateHistory),
    ("Graph", "/graph", Action::ReadWorkspace),
    ("Variables", "/variables", Action::ReadWorkspace),
    ("Settings", "/settings", Action::ReadWorkspace),
];
const OF_SITE: [(&str, &str); 5] = [
    ("People", "people"),
    ("Teams", "teams"),
    ("Pools", "pools"),
    ("Variable sets", "variable-sets"),
    ("Audit trail", "audit"),
];

fn section_link(name: &str, path: &str, current: &str) -> Markup {
    html! { a href=(path) aria-current=[(name == current).then_some("page")] { (name) } }
}

pub fn workspace_page(
    request: &PageRequest,
    workspace: &Workspace,
    section: &str,
    content: Markup,
) -> Response {
    let (path, settings) = (workspace_path(workspace), &workspace.settings);
    let allows = |action| request.principal().is_ok_and(|it| may(it, action, workspace));
    let content = html! {
        nav.trail { a href="app" { "Workspaces" } }
        header.heading {
            div {
                h1 { (workspace.name) }
                @if !settings.description.is_empty() { p.muted { (settings.description) } }
            }
            @if allows(Action::QueueRun) && !settings.local_execution {
                a.button #new-run href={ (path) "/new-run" } { "New run" }
            }
        }
        @if matches!(workspace.lock, Some(Lock::Person { .. } | Lock::Arriving { .. })) { p.notice.warn { (lock_holder(workspace)) } }
        (recovery_notice(workspace))
        nav.sections aria-label="Workspace" {
            @for (name, end, action) in OF_WORKSPACE {
                @if allows(action) { (section_link(name, &format!("{path}{end}"), section)) }
            }
        }
        (content)
    };
    page(request, Tab::Workspaces, &format!("{section} · {}", workspace.name), content)
}

pub fn site_page(request: &PageRequest, section: &str, content: Markup) -> Response {
    let content = html! {
        header.heading { h1 { "Site" } }
        nav.sections aria-label="Site" {
            @for (name, end) in OF_SITE { (section_link(name, &format!("app/settings/{end}"), section)) }
        }
        (content)
    };
    page(request, Tab::Site, section, content)
}
