//! A workspace's first page: its runs, with its drift and its lock beside them.

use axum::response::Response;
use maud::{Markup, html};

use super::drift::drift_card;
use super::lock;
use crate::server::base::Result;
use crate::server::features::runs;
use crate::server::http::page::frames::workspace_page;
use crate::server::http::page::parts::{self, counts, pager, relative, table};
use crate::server::http::page::request::PageRequest;
use crate::server::model::{Run, Workspace, run_path, workspace_path};

pub async fn show(request: PageRequest) -> Result<Response> {
    let workspace = request.workspace().await?;
    let runs = runs::service::runs_of(&request.context, &workspace.id, request.page()).await?;
    let rows = Vec::from_iter(runs.items.iter().map(|run| run_row(&workspace, run)));
    let content = html! {
        div.columns {
            aside { (drift_card(&request, &workspace)?) (lock::card(&request, &workspace)?) }
            div {
                (table(&["Run", "Status", "Changes", "Queued"], &rows, "No runs yet. “terraform plan” starts one."))
                (pager(&request, &workspace_path(&workspace), runs.total as usize))
            }
        }
    };
    Ok(workspace_page(&request, &workspace, "Runs", content))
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
