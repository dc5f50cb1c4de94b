//! The outputs and the resources of the current state.

use axum::response::Response;
use maud::html;

use crate::server::authz::{Action, authorize};
use crate::server::base::Result;
use crate::server::features::states::service::{self, Contents, Output};
use crate::server::http::page::frames::workspace_page;
use crate::server::http::page::parts::{badge, excerpt, pager, table, tone};
use crate::server::http::page::request::PageRequest;
use crate::server::model::{Workspace, workspace_path};

fn why_empty(workspace: &Workspace, otherwise: &'static str) -> &'static str {
    match workspace.current_state {
        Some(_) => otherwise,
        None if workspace.settings.execution.own_backend => {
            "The state is in the workspace's own backend."
        }
        None => "There is no state yet.",
    }
}

pub async fn outputs(request: PageRequest) -> Result<Response> {
    let workspace = request.workspace().await?;
    let all = match &workspace.current_state {
        Some(state) => Vec::from_iter(
            service::outputs_for(&request.context, request.principal()?, &workspace, state).await?,
        ),
        None => Vec::new(),
    };
    let row = |(name, output): &(String, Output)| {
        let json = output.value.get();
        html! {
            tr {
                td.lead { code { strong { (name) } } }
                td.wide {
                    @if output.sensitive { span.muted { "sensitive" } }
                    @else { (excerpt(&serde_json::from_str::<String>(json).unwrap_or_else(|_| json.to_owned()))) }
                }
                td.end.muted { (output.kind.as_str().or(output.kind[0].as_str()).unwrap_or_default()) }
            }
        }
    };
    let rows = Vec::from_iter(request.page_of(&all).iter().map(row));
    let content = html! {
        (table(&["Output", "Value", "Type"], &rows, why_empty(&workspace, "The state has no outputs.")))
        (pager(&request, &format!("{}/outputs", workspace_path(&workspace)), all.len()))
    };
    Ok(workspace_page(&request, &workspace, "Outputs", content))
}

pub async fn resources(request: PageRequest) -> Result<Response> {
    let workspace = request.workspace().await?;
    let principal = request.principal()?;
    authorize(principal, Action::ReadState, &workspace)?;
    let contents = match &workspace.current_state {
        Some(state) => {
            service::read_contents(&request.context, principal, &workspace, state).await?
        }
        None => Contents::default(),
    };
    let (part, path) =
        (request.field("q").to_lowercase(), format!("{}/resources", workspace_path(&workspace)));
    let found = Vec::from_iter(
        contents.objects.iter().filter(|(address, _)| address.to_lowercase().contains(&part)),
    );
    let rows = Vec::from_iter(request.page_of(&found).iter().map(|(address, object)| html! {
        tr {
            td.lead { code { (address) } @if object.is_tainted { " " (badge(tone::WARN, "Tainted")) } }
            td.end.muted { (object.provider.trim_start_matches("registry.terraform.io/").trim_start_matches("registry.opentofu.org/")) }
        }
    }));
    let empty = if contents.objects.is_empty() {
        "The state has no resources."
    } else {
        "No resource matches."
    };
    let content = html! {
        form.filters action=(path) role="search" {
            input type="search" name="q" value=(request.field("q")) placeholder="Find by address" aria-label="Find by address";
        }
        (table(&[&format!("Resource ({})", found.len()), "Provider"], &rows, why_empty(&workspace, empty)))
        (pager(&request, &path, found.len()))
    };
    Ok(workspace_page(&request, &workspace, "Resources", content))
}
