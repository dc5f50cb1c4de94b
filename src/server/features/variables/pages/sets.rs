//! The variable sets, and what each holds.

use axum::response::Response;
use maud::{Markup, html};

use super::cells::key_and_value;
use crate::server::authz::{Action, Resource, authorize};
use crate::server::base::Result;
use crate::server::features::variables::records::{VariableOwner, VariableSet};
use crate::server::features::variables::service;
use crate::server::http::page::frames::site_page;
use crate::server::http::page::parts::{badge, pager, table, tone};
use crate::server::http::page::request::PageRequest;

const PATH: &str = "app/settings/variable-sets";
const SECTION: &str = "Variable sets";

async fn reach(request: &PageRequest, set: &VariableSet) -> Result<Markup> {
    let attached = service::workspaces_of_set(&request.context, &set.id).await?.len();
    let projects = service::projects_of_set(&request.context, &set.id).await?.len();
    Ok(html! {
        @if set.global { "every workspace" } @else { (attached) " workspace" @if attached != 1 { "s" } }
        @if projects > 0 { " and " (projects) " project" @if projects != 1 { "s" } }
        @if set.priority { " " (badge(tone::WARN, "Priority")) }
    })
}

pub async fn list(request: PageRequest) -> Result<Response> {
    authorize(request.principal()?, Action::ManageVariableSets, Resource::Site)?;
    let (sets, mut rows) =
        (service::list_sets(&request.context, request.page()).await?, Vec::new());
    for set in &sets.items {
        let reach = reach(&request, set).await?;
        rows.push(html! {
            tr {
                td.lead {
                    a href={ (PATH) "/" (set.id) } { strong { (set.name) } }
                    @if !set.description.is_empty() { small { (set.description) } }
                }
                td.end { (reach) }
            }
        });
    }
    let content = html! {
        (table(&["Set", "Given to"], &rows, "There is none yet. “outrider varset create” makes one."))
        (pager(&request, PATH, sets.total as usize))
    };
    Ok(site_page(&request, SECTION, content))
}

pub async fn show(request: PageRequest) -> Result<Response> {
    authorize(request.principal()?, Action::ManageVariableSets, Resource::Site)?;
    let context = &request.context;
    let set = service::get_set(context, &request.parameter("set")?).await?;
    let all = service::list_variables(context, &VariableOwner::Set(set.id.clone())).await?;
    let row = |variable| Ok(html! { tr { (key_and_value(context, variable, true)?) td {} } });
    let rows = request.page_of(&all).iter().map(row).collect::<Result<Vec<_>>>()?;
    let reach = reach(&request, &set).await?;
    let content = html! {
        p.subheading { strong { (set.name) } " · given to " (reach) }
        (table(&["Variable", "Value", ""], &rows, "It has no variable. “outrider variable set --varset” adds one."))
        (pager(&request, &format!("{PATH}/{}", set.id), all.len()))
    };
    Ok(site_page(&request, SECTION, content))
}
