//! A plan as JSON. It holds the state and every sensitive value.

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};

use super::run_documents::run_of;
use crate::protocol::{Phase, RunId};
use crate::server::api::body::Named;
use crate::server::api::{Asker, Need, Route, Shared, Subject};
use crate::server::failure::Result;
use crate::server::store::{Access, Export};

pub fn routes() -> Vec<Route> {
    let may_read_state = Need::Right(Access::Plan);
    vec![
        Route::get("/runs/{run}/plan/json-output", may_read_state, of_run),
        Route::get("/plans/{plan}/json-output", may_read_state, of_plan),
        Route::get("/plans/{plan}/json-output-redacted", may_read_state, to_show),
    ]
}

async fn of_run(
    State(control): Shared,
    Extension(caller): Asker,
    Extension(workspace): Subject,
    Named(run): Named<RunId>,
) -> Result<Response> {
    let Some(plan) = control.open_export(&run, Export::JsonPlan).await? else {
        return Ok(StatusCode::NO_CONTENT.into_response());
    };
    control.note_disclosure(&caller, "run.read-json-plan", &run, &workspace).await;
    Ok(([(CONTENT_TYPE, "application/json")], plan).into_response())
}

async fn of_plan(
    state: Shared,
    caller: Asker,
    workspace: Subject,
    Named(plan): Named<String>,
) -> Result<Response> {
    of_run(state, caller, workspace, Named(run_of(Phase::Plan, &plan)?)).await
}

/// The CLI hides the sensitive values itself.
async fn to_show(
    State(control): Shared,
    Extension(caller): Asker,
    Extension(workspace): Subject,
    Named(plan): Named<String>,
) -> Result<Response> {
    let run = run_of(Phase::Plan, &plan)?;
    let Some(plan) = control.plan_to_show(&run).await? else {
        return Ok(StatusCode::NO_CONTENT.into_response());
    };
    control.note_disclosure(&caller, "run.read-json-plan", &run, &workspace).await;
    Ok(Json(plan).into_response())
}
