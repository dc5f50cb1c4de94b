//! A plan as JSON: whole, with the state and every sensitive value; redacted; or as a mere list.

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};

use crate::protocol::{MAX_CHANGE_LIST_BYTES, Phase, RunId};
use crate::server::base::{Download, MAX_EXPORT_BYTES, Result, Right};
use crate::server::http::{Asker, Grant, Named, Need, Route, Shared, Subject, chunks, signed_path};
use crate::server::model::{Access, Export, run_of};

pub fn routes() -> Vec<Route> {
    let may_read_state = Need::Right(Access::Plan);
    vec![
        Route::get("/runs/{run}/plan/json-output", may_read_state, of_run),
        Route::get("/plans/{plan}/json-output", may_read_state, of_plan),
        Route::get("/plans/{plan}/json-output-redacted", may_read_state, to_show),
        Route::get("/runs/{run}/plan/changes", Need::Right(Access::Read), changes),
    ]
}

/// There is no content while the run has yet to plan.
fn answer(document: Option<Download>) -> Response {
    match document {
        Some(document) => ([(CONTENT_TYPE, "application/json")], document).into_response(),
        None => StatusCode::NO_CONTENT.into_response(),
    }
}

async fn of_run(
    State(control): Shared,
    Extension(caller): Asker,
    Extension(workspace): Subject,
    Named(run): Named<RunId>,
) -> Result<Response> {
    let plan = control.open_export(&run, Export::JsonPlan).await?;
    if plan.is_some() {
        control.note_disclosure(&caller, "run.read-json-plan", &run, &workspace).await;
    }
    Ok(answer(plan))
}

async fn of_plan(
    state: Shared,
    caller: Asker,
    workspace: Subject,
    Named(plan): Named<String>,
) -> Result<Response> {
    of_run(state, caller, workspace, Named(run_of(Phase::Plan, &plan)?)).await
}

async fn to_show(State(control): Shared, Named(plan): Named<String>) -> Result<Response> {
    control.open_export(&run_of(Phase::Plan, &plan)?, Export::RedactedPlan).await.map(answer)
}

async fn changes(State(control): Shared, Named(run): Named<RunId>) -> Result<Response> {
    control.open_export(&run, Export::ChangeList).await.map(answer)
}

async fn upload_export(
    State(control): Shared,
    Named(grant): Grant,
    export: Export,
    body: Body,
) -> Result<()> {
    let job = control.exporting_job(&control.signer.verify(Right::export(export), &grant)?).await?;
    let limit = match export {
        Export::ChangeList => MAX_CHANGE_LIST_BYTES as u64,
        _ => MAX_EXPORT_BYTES,
    };
    let file = control.store.blobs().put(chunks(body, "the plan's JSON", limit)).await?;
    control.save_export(&job.id, export, file).await
}

pub fn signed_routes() -> Vec<Route> {
    let route = |export| {
        let upload = move |state, grant, body| upload_export(state, grant, export, body);
        Route::put(&signed_path(Right::export(export)), Need::SignedUrl, upload)
    };
    Export::ALL.map(route).into()
}
