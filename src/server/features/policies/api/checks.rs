//! The routes of a run's policy check. Unlike a task stage, a policy check makes the stock CLI print
//! every message, and wait for nothing.

use axum::body::Body;

use crate::protocol::RunId;
use crate::server::authz::{Action, Principal};
use crate::server::base::{Context, Failure, Result};
use crate::server::features::policies::documents::{check_output, check_resource};
use crate::server::features::policies::service;
use crate::server::http::jsonapi::{self, Document, Paging};
use crate::server::http::{Client, Named, Need, Params, Route, Target};
use crate::server::model::{Run, Workspace, run_of_policy_check};

pub fn routes() -> Vec<Route> {
    let reader = Need::On(Action::ReadWorkspace, Target::POLICY_CHECK);
    let overrider = Need::On(Action::OverridePolicies, Target::POLICY_CHECK);
    vec![
        Route::get("/runs/{run}/policy-checks", Need::On(Action::ReadWorkspace, Target::RUN), list)
            .including("policy-checks"),
        Route::get("/policy-checks/{check}", reader, read).including("policy-checks"),
        Route::get("/policy-checks/{check}/output", reader, output),
        Route::post("/policy-checks/{check}/actions/override", overrider, override_failure),
    ]
}

async fn checked_run(context: &Context, check: &str) -> Result<Run> {
    let run = service::get_checked_run(context, &run_of_policy_check(check)?).await?;
    run.ok_or_else(|| Failure::not_found("policy check"))
}

async fn list(
    context: Context,
    principal: Principal,
    workspace: Workspace,
    client: Client,
    Named(id): Named<RunId>,
    Params(paging): Params<Paging>,
) -> Result<Document> {
    let mut checks = Vec::new();
    if let Some(run) = service::get_checked_run(&context, &id).await? {
        let findings = service::findings(&context, &run).await?;
        checks.push(check_resource((&run, &workspace), findings, &principal, &client));
    }
    Ok(paging.document(paging.select(checks), Clone::clone))
}

async fn read(
    context: Context,
    principal: Principal,
    workspace: Workspace,
    client: Client,
    Named(check): Named<String>,
) -> Result<Document> {
    let run = checked_run(&context, &check).await?;
    let findings = service::findings(&context, &run).await?;
    Ok(jsonapi::one(check_resource((&run, &workspace), findings, &principal, &client)))
}

async fn output(context: Context, Named(check): Named<String>) -> Result<String> {
    let run = checked_run(&context, &check).await?;
    Ok(check_output(&run, service::findings(&context, &run).await?))
}

async fn override_failure(
    context: Context,
    principal: Principal,
    workspace: Workspace,
    client: Client,
    Named(check): Named<String>,
    body: Body,
) -> Result<Document> {
    let reason = jsonapi::remark(body).await?.unwrap_or_default();
    service::override_failure(&context, &principal, &run_of_policy_check(&check)?, &reason).await?;
    read(context, principal, workspace, client, Named(check)).await
}
