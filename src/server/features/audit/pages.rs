//! The audit trail's page.

use axum::response::Response;
use maud::{Markup, html};

use super::service::{self, AuditFilter};
use crate::server::authz::{Action, Resource, authorize};
use crate::server::base::{AuditEvent, Result};
use crate::server::http::Route;
use crate::server::http::page::frames::site_page;
use crate::server::http::page::parts::{excerpt, pager, table, time};
use crate::server::http::page::request::PageRequest;

const PATH: &str = "app/settings/audit";

pub fn routes() -> Vec<Route> {
    vec![Route::page("/app/settings/audit", show)]
}

async fn show(request: PageRequest) -> Result<Response> {
    authorize(request.principal()?, Action::ReadAuditTrail, Resource::Site)?;
    // PostgreSQL takes no NUL.
    let [actor, workspace] =
        ["user", "workspace"].map(|name| request.field(name).replace('\0', "?"));
    let filter = AuditFilter { since: None, actor, workspace };
    let events = service::list_events(&request.context, filter, request.page()).await?;
    let rows = Vec::from_iter(events.items.iter().map(row));
    let content = html! {
        form.filters action=(PATH) role="search" {
            label { "User" input name="user" value=(request.field("user")); }
            label { "Workspace" input name="workspace" value=(request.field("workspace")); }
            button #filter { "Filter" }
        }
        (table(&["Event", "Who", "Workspace", "Time, in UTC"], &rows, "No event matches."))
        (pager(&request, PATH, events.total as usize))
    };
    Ok(site_page(&request, "Audit trail", content))
}

fn row(AuditEvent { time: at, actor, act, .. }: &AuditEvent) -> Markup {
    let given = act.details.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    let details = Vec::from_iter(given.map(|(name, value)| format!("{name}={value}"))).join(" ");
    html! {
        tr {
            td.lead {
                strong { (act.what) } " " code.muted { (act.subject) }
                @if !details.is_empty() { small { (excerpt(&details)) } }
            }
            td data-label="By" { (actor.name) }
            td { @if let Some(workspace) = &act.workspace { (workspace) } }
            td.end.muted { (time(*at, &at.strftime("%F %T").to_string())) }
        }
    }
}
