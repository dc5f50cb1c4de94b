//! The page on which a person allows the plans of a pull request's commit.

use axum::response::Response;
use maud::{Markup, html};

use super::service::{self, PullPlan};
use crate::server::authz::{Action, may};
use crate::server::base::Result;
use crate::server::http::Route;
use crate::server::http::page::layout::{Tab, page};
use crate::server::http::page::parts::table;
use crate::server::http::page::request::PageRequest;
use crate::server::model::{commit_path, run_path, workspace_path};

const PATH: &str = "/app/git/commits/{commit}";

pub fn routes() -> Vec<Route> {
    vec![Route::page(PATH, show), Route::form(PATH, allow)]
}

async fn show(request: PageRequest) -> Result<Response> {
    let (principal, commit) = (request.principal()?, request.parameter::<String>("commit")?);
    let plans = service::plans_of_commit(&request.context, principal, &commit).await?;
    let is_allowable =
        |it: &PullPlan| it.waits() && may(principal, Action::QueueRun, &it.workspace);
    let button = html! { button.primary #allow { "Plan this commit" } };
    let rows = Vec::from_iter(plans.iter().map(row));
    let none = "No open pull request at this commit affects a workspace that you can see.";
    let content = html! {
        header.heading { div { h1 { "Plans of a commit" } p.muted { code { (commit) } } } }
        @if plans.iter().any(PullPlan::waits) {
            section #notice .notice.with-form.warn {
                p {
                    strong { "Read the commit first. " }
                    "A plan runs its code with the workspace's credentials. A later push needs consent again."
                }
                @if plans.iter().any(is_allowable) {
                    (request.form(&commit_path(&commit), button))
                } @else {
                    span.muted { "Only someone with the right to plan can allow it." }
                }
            }
        }
        (table(&["Workspace", "Pull request", "Author", "Plan"], &rows, none))
    };
    Ok(page(&request, Tab::Workspaces, "Plans of a commit", content))
}

fn row(PullPlan { pull, plan, workspace, standing }: &PullPlan) -> Markup {
    html! {
        tr {
            td { a href=(workspace_path(workspace)) { (workspace.name) } }
            td { a href=[&pull.link.url] { (pull.link) } @if pull.is_fork { " " span.tag { "fork" } } }
            td { (pull.author.name) }
            td.end { a href=[plan.run().map(|run| run_path(workspace, run))] { (standing.words) } }
        }
    }
}

async fn allow(request: PageRequest) -> Result<Response> {
    let commit: String = request.parameter("commit")?;
    service::allow_commit(&request.context, request.principal()?, &commit).await?;
    Ok(request.redirect(&commit_path(&commit)))
}
