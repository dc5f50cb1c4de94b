//! The pages that draw the graph: all of it, and what is above and below one workspace.

mod drawing;
mod layout;

use std::collections::BTreeSet;

use axum::response::Response;
use maud::{Markup, html};

use self::drawing::{drawing, graph_of};
use super::records::Dependency;
use super::service::{self, Overview};
use crate::protocol::WorkspaceId;
use crate::server::base::Result;
use crate::server::http::Route;
use crate::server::http::page::frames::workspace_page;
use crate::server::http::page::layout::{Tab, page};
use crate::server::http::page::parts::{sentence, table};
use crate::server::http::page::request::PageRequest;
use crate::server::model::workspace_path;

const LEGEND: &str = "An arrow leads from a workspace to one that depends on it: solid for a run \
                      trigger, dashed where runs only read its state.";

pub fn routes() -> Vec<Route> {
    vec![Route::page("/app/graph", whole), Route::page("/app/{org}/{name}/graph", of_workspace)]
}

async fn whole(request: PageRequest) -> Result<Response> {
    let overview = service::overview(&request.context, request.principal()?).await?;
    let graph = graph_of(&overview.dependencies);
    let (mut rest, mut drawings) = (Vec::from_iter(&overview.dependencies), Vec::new());
    while let Some(&first) = rest.first() {
        let mut joined = BTreeSet::from_iter(graph.joined_to(&first.workspace));
        joined.insert(&first.workspace);
        let group = Vec::from_iter(rest.extract_if(.., |it| joined.contains(&it.workspace)));
        drawings.push(drawing(&overview, &group, None));
    }
    let waiting = Vec::from_iter(overview.dependencies.iter().filter(|it| it.delay.is_some()));
    let content = html! {
        header.heading { div { h1 { "Graph" } p.muted { (LEGEND) } } }
        @for drawing in drawings { (drawing) }
        @if overview.dependencies.is_empty() || !waiting.is_empty() { (list(&overview, &waiting)) }
    };
    Ok(page(&request, Tab::Graph, "Graph", content))
}

async fn of_workspace(request: PageRequest) -> Result<Response> {
    let workspace = request.workspace().await?;
    let overview = service::overview(&request.context, request.principal()?).await?;
    let (graph, id) = (graph_of(&overview.dependencies), &workspace.id);
    let related = BTreeSet::from_iter([graph.above(id), vec![id], graph.below(id)].concat());
    let all = overview.dependencies.iter();
    let drawn = Vec::from_iter(
        all.filter(|it| related.contains(&it.workspace) && related.contains(&it.source)),
    );
    let own =
        Vec::from_iter(drawn.iter().copied().filter(|it| it.workspace == *id || it.source == *id));
    let content = html! {
        @if !drawn.is_empty() {
            p.subheading { (LEGEND) }
            (drawing(&overview, &drawn, Some(id)))
        }
        (list(&overview, &own))
    };
    Ok(workspace_page(&request, &workspace, "Graph", content))
}

fn list(overview: &Overview, dependencies: &[&Dependency]) -> Markup {
    let link = |id: &WorkspaceId| {
        let (workspace, _) = &overview.workspaces[id];
        html! { a href={ (workspace_path(workspace)) "/graph" } { strong { (workspace.name) } } }
    };
    let row = |dependency: &&Dependency| {
        html! { tr {
            td.lead { (link(&dependency.workspace)) " depends on " (link(&dependency.source)) }
            td.reason { @if let Some(delay) = overview.delay(dependency) { (sentence(delay)) } }
            td.end {
                @if dependency.trigger.is_some() { span.tag { "run trigger" } }
                @if dependency.reads_state { span.tag { "reads its state" } }
            }
        } }
    };
    let rows = Vec::from_iter(dependencies.iter().map(row));
    let empty = "There are no dependencies between workspaces that you may read.";
    table(&["Dependency", "Why its plan waits", "By"], &rows, empty)
}
