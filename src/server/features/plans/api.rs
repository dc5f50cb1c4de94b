//! The routes of a plan as JSON: whole, with every sensitive value; redacted; or as a list of changes.

use axum::body::Body;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};

use super::service;
use crate::policy::MAX_FINDINGS_BYTES;
use crate::protocol::{MAX_CHANGE_LIST_BYTES, Phase, RunId};
use crate::server::authz::{Action, Principal, note_disclosure};
use crate::server::base::{Context, Download, MAX_EXPORT_BYTES, Result};
use crate::server::http::{Grant, Named, Need, Route, Target, chunks, signed_path};
use crate::server::model::{Export, Workspace, run_of};

pub fn routes() -> Vec<Route> {
    let reveal = |target| Need::On(Action::ReadSensitiveValues, target);
    let reader = Need::On(Action::ReadWorkspace, Target::RUN);
    vec![
        Route::get("/runs/{run}/plan/json-output", reveal(Target::RUN), of_run),
        Route::get("/plans/{plan}/json-output", reveal(Target::PLAN), of_plan),
        Route::get("/plans/{plan}/json-output-redacted", reveal(Target::PLAN), redacted),
        Route::get("/runs/{run}/plan/json-schema", reveal(Target::RUN), schemas),
        Route::get("/runs/{run}/plan/changes", reader, changes),
    ]
}

pub fn signed_routes() -> Vec<Route> {
    let route = |export: Export| {
        let upload = move |context, grant, body| upload_export(context, grant, export, body);
        Route::put(&signed_path(export.url_purpose()), Need::SignedUrl, upload)
    };
    Export::ALL.map(route).into()
}

/// Answers 204 while the run has not planned yet.
fn answer(document: Option<Download>) -> Response {
    match document {
        Some(document) => ([(CONTENT_TYPE, "application/json")], document).into_response(),
        None => StatusCode::NO_CONTENT.into_response(),
    }
}

async fn of_run(
    context: Context,
    principal: Principal,
    workspace: Workspace,
    Named(run): Named<RunId>,
) -> Result<Response> {
    let plan = service::open_export(&context, &run, Export::JsonPlan).await?;
    if plan.is_some() {
        note_disclosure(&context, &principal, "run.read-json-plan", &run, &workspace).await;
    }
    Ok(answer(plan))
}

async fn of_plan(
    context: Context,
    principal: Principal,
    workspace: Workspace,
    Named(plan): Named<String>,
) -> Result<Response> {
    of_run(context, principal, workspace, Named(run_of(Phase::Plan, &plan)?)).await
}

async fn redacted(context: Context, Named(plan): Named<String>) -> Result<Response> {
    let run = run_of(Phase::Plan, &plan)?;
    service::open_export(&context, &run, Export::RedactedPlan).await.map(answer)
}

async fn schemas(context: Context, Named(run): Named<RunId>) -> Result<Response> {
    service::open_export(&context, &run, Export::ProviderSchemas).await.map(answer)
}

async fn changes(context: Context, Named(run): Named<RunId>) -> Result<Response> {
    service::open_export(&context, &run, Export::ChangeList).await.map(answer)
}

async fn upload_export(
    context: Context,
    Named(grant): Grant,
    export: Export,
    body: Body,
) -> Result<()> {
    let job = context.signer.verify(export.url_purpose(), &grant)?;
    let limit = match export {
        Export::ChangeList => MAX_CHANGE_LIST_BYTES as u64,
        Export::Findings => MAX_FINDINGS_BYTES as u64,
        _ => MAX_EXPORT_BYTES,
    };
    service::save_export(&context, &job, export, chunks(body, "the plan's JSON", limit)).await
}
