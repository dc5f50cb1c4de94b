//! The API's routes for recovery. The body of a request, if it has one, is a state file to offer.

use std::future::ready;
use std::pin::pin;

use axum::body::Body;
use axum::http::StatusCode;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;

use super::service::{self, Acceptance, Offered};
use crate::recovery::Report;
use crate::server::authz::{Action, Principal};
use crate::server::base::{Context, Result};
use crate::server::http::jsonapi::{Document, Resource, one};
use crate::server::http::{Need, Params, Route, Target, chunks};
use crate::server::model::Workspace;

pub fn routes() -> Vec<Route> {
    let read = Need::On(Action::ReadStateHistory, Target::WORKSPACE);
    let write = Need::On(Action::BreakAnyLock, Target::WORKSPACE);
    vec![
        Route::get("/workspaces/{workspace}/recovery", read, propose),
        Route::post("/workspaces/{workspace}/recovery", read, propose),
        Route::post("/workspaces/{workspace}/actions/stop-lost-agent", write, stop_lost_agent),
        Route::post("/workspaces/{workspace}/actions/recover", write, accept).taking(&[
            "digest",
            "keep-runs",
            "ignore-running-agent",
        ]),
    ]
}

async fn offered(context: &Context, body: Body) -> Result<Option<Offered>> {
    let file = chunks(body, "the offered state", Offered::limit());
    let mut file = pin!(file.try_filter(|chunk| ready(!chunk.is_empty())));
    let Some(first) = file.try_next().await? else { return Ok(None) };
    Offered::new(context, stream::iter([Ok(first)]).chain(file)).await.map(Some)
}

fn document(workspace: &Workspace, report: Report) -> Document {
    let run = report.run.clone();
    one(Resource::new("recoveries", &workspace.id, report)
        .link("workspace", "workspaces", &workspace.id)
        .link_optional("run", "runs", run))
}

async fn propose(
    context: Context,
    principal: Principal,
    workspace: Workspace,
    body: Body,
) -> Result<Document> {
    let report =
        service::propose(&context, &principal, &workspace, offered(&context, body).await?).await?;
    Ok(document(&workspace, report))
}

async fn stop_lost_agent(
    context: Context,
    principal: Principal,
    workspace: Workspace,
) -> Result<StatusCode> {
    service::stop_lost_agent(&context, &principal, &workspace).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Choice {
    digest: String,
    #[serde(default)]
    keep_runs: bool,
    #[serde(default)]
    ignore_running_agent: bool,
}

async fn accept(
    context: Context,
    principal: Principal,
    workspace: Workspace,
    Params(Choice { digest, keep_runs, ignore_running_agent }): Params<Choice>,
    body: Body,
) -> Result<Document> {
    let acceptance = Acceptance {
        digest,
        keep_runs,
        ignore_running_agent,
        offered: offered(&context, body).await?,
    };
    let report = service::accept(&context, &principal, &workspace, acceptance).await?;
    Ok(document(&workspace, report))
}
