//! Draws dependencies as SVG.

use std::collections::BTreeSet;

use maud::{Markup, html};

use super::layout::{BOX_HEIGHT, BOX_WIDTH, Layout};
use crate::protocol::WorkspaceId;
use crate::server::features::dependencies::graph::Graph;
use crate::server::features::dependencies::records::Dependency;
use crate::server::features::dependencies::service::Overview;
use crate::server::http::page::parts::{describe_run, tone};
use crate::server::model::workspace_path;

const MAX_DRAWN_DEPENDENCIES: usize = 500;
const MAX_NAME_CHARS: usize = 22;

pub fn graph_of<'a>(dependencies: impl IntoIterator<Item = &'a Dependency>) -> Graph {
    Graph::new(dependencies.into_iter().map(|it| (it.workspace.clone(), it.source.clone())))
}

/// A card with the drawing, in which the workspace `own` stands out.
pub fn drawing(
    overview: &Overview,
    dependencies: &[&Dependency],
    own: Option<&WorkspaceId>,
) -> Markup {
    if dependencies.len() > MAX_DRAWN_DEPENDENCIES {
        return html! { p.notice.idle {
            (dependencies.len()) " joined dependencies are too many to draw. Each workspace's "
            "own page draws what is above and below it."
        } };
    }
    let graph = graph_of(dependencies.iter().copied());
    let ends = dependencies.iter().flat_map(|it| [&it.workspace, &it.source]);
    let named = BTreeSet::from_iter(ends.map(|id| (overview.name(id), id)));
    let ids = Vec::from_iter(named.into_iter().map(|(_, id)| id));
    let layout = Layout::new(&graph, &ids);
    html! {
        section.card.graph tabindex="0" {
            svg width=(layout.width) height=(layout.height) role="group" aria-label="Dependencies" {
                @for dependency in dependencies {
                    g.line.learned[dependency.trigger.is_none()] {
                        title { (overview.name(&dependency.workspace)) " depends on " (overview.name(&dependency.source)) }
                        path d=(layout.line(dependency)) {}
                    }
                }
                @for id in ids {
                    (workspace_box(overview, id, layout.corner(id), !graph.sources(id).is_empty(), own == Some(id)))
                }
            }
        }
    }
}

fn workspace_box(
    overview: &Overview,
    id: &WorkspaceId,
    (x, y): (usize, usize),
    has_sources: bool,
    is_own: bool,
) -> Markup {
    let (workspace, run) = &overview.workspaces[id];
    let (tone, status) =
        run.as_ref().map_or((tone::IDLE, "No runs"), |run| describe_run(run, workspace));
    // Names of one repository begin alike, and differ at the end. They are ASCII.
    let cut = workspace.name.len().checked_sub(MAX_NAME_CHARS).filter(|cut| *cut > 0);
    let name = cut.and_then(|cut| workspace.name.get(cut + 1..));
    html! {
        a href=(workspace_path(workspace)) class=(tone) aria-current=[is_own.then_some("true")] {
            title { (workspace.name) }
            g transform={ "translate(" (x) " " (y) ")" } {
                @if has_sources { path.arrow d={ "M0 " (BOX_HEIGHT / 2) "l-8 -4v8z" } {} }
                rect width=(BOX_WIDTH) height=(BOX_HEIGHT) rx="8" {}
                text.name x="12" y="20" { @if let Some(end) = name { "…" (end) } @else { (workspace.name) } }
                circle cx="15.5" cy="33.5" r="3.5" {}
                text x="24" y="38" { (status) }
            }
        }
    }
}
