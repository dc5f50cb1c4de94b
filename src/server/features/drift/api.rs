//! The API's routes for drift checks and their results.

use axum::response::Response;

use super::documents::assessment_resource;
use super::service;
use crate::protocol::RunId;
use crate::server::authz::{Action, Principal};
use crate::server::base::{Context, Failure, Result, UrlPurpose};
use crate::server::features::runs;
use crate::server::http::jsonapi::{self, Created, Document};
use crate::server::http::{Client, Named, Need, Route, Target, redirect};
use crate::server::model::{Assessment, Workspace};

const ASSESSMENT: Target = Target::Id("assessment", |context, id| {
    Box::pin(async {
        Ok(runs::service::get_run(context, &Assessment::run_of(id)?).await?.workspace)
    })
});

pub fn routes() -> Vec<Route> {
    let reader = |target| Need::On(Action::ReadWorkspace, target);
    let checker = Need::On(Action::CheckDrift, Target::WORKSPACE);
    vec![
        Route::get(
            "/workspaces/{workspace}/current-assessment-result",
            reader(Target::WORKSPACE),
            current,
        ),
        Route::get("/assessment-results/{assessment}", reader(ASSESSMENT), read),
        Route::get("/assessment-results/{assessment}/log-output", reader(ASSESSMENT), log),
        Route::post("/workspaces/{workspace}/actions/assess", checker, assess),
    ]
}

fn no_result() -> Failure {
    Failure::not_found("assessment result")
}

async fn result_of(context: &Context, run: &RunId) -> Result<Document> {
    let run = runs::service::get_run(context, run).await?;
    let result = run.assessment().ok_or_else(no_result)?;
    Ok(jsonapi::one(assessment_resource(&result, &run)))
}

async fn current(context: Context, workspace: Workspace) -> Result<Document> {
    result_of(&context, &workspace.drift.result.ok_or_else(no_result)?.run).await
}

async fn read(context: Context, Named(id): Named<String>) -> Result<Document> {
    result_of(&context, &Assessment::run_of(&id)?).await
}

async fn log(client: Client, Named(id): Named<String>) -> Result<Response> {
    Ok(redirect(client.signed_url(UrlPurpose::ReadPlanLog, Assessment::run_of(&id)?.as_str())))
}

async fn assess(
    context: Context,
    principal: Principal,
    workspace: Workspace,
    client: Client,
) -> Result<Created> {
    let run = service::check_drift(&context, &principal, &workspace.id).await?;
    Ok(jsonapi::created(runs::service::run_resource(&run, &workspace, &principal, &client)))
}
