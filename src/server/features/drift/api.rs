//! Drift checks and their results.

use axum::Extension;
use axum::extract::State;
use serde_json::json;

use crate::protocol::RunId;
use crate::server::base::{Control, Failure, Result};
use crate::server::features::runs::documents::run_resource;
use crate::server::http::jsonapi::{self, Created, Document, link};
use crate::server::http::{Asker, Client, Named, Need, Route, Shared, Subject};
use crate::server::model::{Access, Assessment};

pub fn routes() -> Vec<Route> {
    let may_read = Need::Right(Access::Read);
    vec![
        Route::get("/workspaces/{workspace}/current-assessment-result", may_read, current),
        Route::get("/assessment-results/{assessment}", may_read, read),
        Route::post("/workspaces/{workspace}/actions/assess", Need::Right(Access::Plan), assess),
    ]
}

fn no_result() -> Failure {
    Failure::not_found("assessment result")
}

async fn result_of(control: &Control, run: &RunId) -> Result<Document> {
    let run = control.store.read().run(run).await?;
    let result = Assessment::of(&run).ok_or_else(no_result)?;
    let changes = result.changes.unwrap_or_default();
    Ok(jsonapi::one(json!({
        "type": "assessment-results",
        "id": result.id(),
        "attributes": {
            "drifted": result.drifted(),
            "succeeded": result.changes.is_some(),
            "error-msg": run.progress.error,
            "created-at": result.created_at,
            "resource-additions": changes.resource_additions,
            "resource-changes": changes.resource_changes,
            "resource-destructions": changes.resource_destructions,
        },
        "relationships": {
            "workspace": link("workspaces", run.workspace.as_str()),
            "run": link("runs", run.id.as_str()),
        },
    })))
}

async fn current(State(control): Shared, Extension(workspace): Subject) -> Result<Document> {
    result_of(&control, &workspace.drift.result.ok_or_else(no_result)?.run).await
}

async fn read(State(control): Shared, Named(id): Named<String>) -> Result<Document> {
    result_of(&control, &Assessment::run_of(&id)?).await
}

async fn assess(
    State(control): Shared,
    Extension(caller): Asker,
    Extension(workspace): Subject,
    client: Client,
) -> Result<Created> {
    let run = control.check_drift(&caller, &workspace.id).await?;
    Ok(jsonapi::created(run_resource(&run, &workspace, &caller, &client)))
}
