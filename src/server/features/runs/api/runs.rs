//! Creating, reading and steering runs.

use axum::body::Body;
use axum::http::{StatusCode, Uri};

use super::requests::{Request, TOLERATED_IN_RUN};
use crate::protocol::{Phase, RunId};
use crate::server::authz::{Action, Principal};
use crate::server::base::{Context, Failure, Result};
use crate::server::change::STALE;
use crate::server::features::runs::actions::RunAction;
use crate::server::features::runs::documents::{phase_resource, run_resource};
use crate::server::features::runs::service;
use crate::server::http::jsonapi::{self, Created, Document};
use crate::server::http::{Client, Named, Need, Route, Target};
use crate::server::model::{Status, Workspace, run_of};

pub fn routes() -> Vec<Route> {
    let reader = Need::On(Action::ReadWorkspace, Target::RUN);
    let mut routes = vec![
        Route::post("/runs", Need::User, create).including("runs"),
        Route::get("/runs/{run}", reader, read).including("runs"),
        Route::get("/runs/{run}/plan", reader, plan_of_run),
        Route::get("/plans/{plan}", Need::On(Action::ReadWorkspace, Target::PLAN), plan),
        Route::get("/applies/{apply}", Need::On(Action::ReadWorkspace, Target::APPLY), apply),
    ];
    routes.extend(RunAction::ALL.map(|action| {
        let path = format!("/runs/{{run}}/actions/{}", action.name());
        let handler = move |context, principal, client, id, body| {
            act(context, principal, client, id, action, body)
        };
        Route::post(&path, Need::On(action.least_needed(), Target::RUN), handler)
    }));
    routes
}

async fn create(
    context: Context,
    principal: Principal,
    client: Client,
    body: Body,
) -> Result<Created> {
    let mut new = jsonapi::data::<Request>(body, &TOLERATED_IN_RUN).await?.into_run(client.cli)?;
    new.drawing_cli = client.structured_cli;
    // A CLI always prints a run's link with `https`, so over plain HTTP the log gives the right one.
    if client.cli.is_some() && client.origin.starts_with("http://") {
        new.link_from = Some(client.origin.clone());
    }
    let (run, workspace) = service::create_run(&context, &principal, new).await?;
    Ok(jsonapi::created(run_resource(&run, &workspace, &principal, &client)))
}

async fn read(
    context: Context,
    principal: Principal,
    workspace: Workspace,
    client: Client,
    Named(id): Named<RunId>,
    uri: Uri,
) -> Result<Document> {
    let run = service::get_run(&context, &id).await?;
    if client.cli.is_some() {
        // Only `apply FILE` sends this query, and it has no message of its own for a stale plan.
        if uri.query() == Some("include=workspace") && run.awaits_with_stale_plan(&workspace) {
            return Err(Failure::conflict(STALE));
        }
        // A failure to note the prompt is ignored: at worst the plan gives way to the next run too
        // soon, and it can still be confirmed.
        let _ = service::note_cli_at_prompt(&context, &run).await;
    }
    Ok(jsonapi::one(run_resource(&run, &workspace, &principal, &client)))
}

async fn act(
    context: Context,
    principal: Principal,
    client: Client,
    Named(id): Named<RunId>,
    action: RunAction,
    body: Body,
) -> Result<StatusCode> {
    let comment = jsonapi::remark(body).await?;
    let is_cli = client.cli.is_some();
    let seen = if is_cli { Some(service::get_run(&context, &id).await?) } else { None };
    let done = match (action, seen) {
        // `backend "remote"` confirms by itself if auto-apply was off when it read the workspace.
        (RunAction::Apply, Some(run)) if run.cli_lags() => return Ok(StatusCode::ACCEPTED),
        // A CLI that is interrupted at its prompt asks to cancel, where it means to discard.
        (RunAction::Cancel, Some(run)) if run.life.status == Status::Planned => RunAction::Discard,
        _ => action,
    };
    service::act_on_run(&context, &principal, &id, done, comment.as_deref()).await?;
    // An interrupted CLI exits with 0 unless this request fails.
    if is_cli && action == RunAction::Cancel {
        return Err(Failure::conflict(format!(
            "The run was successfully cancelled.\n\
             This error makes the command fail, since {id} did not do all of its work."
        )));
    }
    Ok(StatusCode::ACCEPTED)
}

async fn plan_of_run(
    context: Context,
    client: Client,
    Named(id): Named<RunId>,
) -> Result<Document> {
    let run = service::get_run(&context, &id).await?;
    if client.cli.is_some() && run.life.status == Status::Pending && !run.progress.cli_at_plan {
        service::note_cli_at_plan(&context, &id).await?;
    }
    Ok(jsonapi::one(phase_resource(&run, Phase::Plan, &client)))
}

async fn plan(context: Context, client: Client, Named(id): Named<String>) -> Result<Document> {
    plan_of_run(context, client, Named(run_of(Phase::Plan, &id)?)).await
}

async fn apply(
    context: Context,
    workspace: Workspace,
    client: Client,
    Named(id): Named<String>,
) -> Result<Document> {
    let run = service::get_run(&context, &run_of(Phase::Apply, &id)?).await?;
    // These clients take a plan that cannot be confirmed for one that was, and wait for its log.
    if (client.cli.is_some() || client.is_outrider) && run.awaits_with_stale_plan(&workspace) {
        return Err(Failure::conflict(STALE));
    }
    // `tofu apply -auto-approve FILE` forgets to confirm, and would wait on the log for ever.
    if client.cli.is_some() && run.life.status.awaits_confirmation() {
        let remedy = if run.life.status == Status::Planned {
            "confirm it on its page, since the workspace does not apply it by itself"
        } else {
            "apply it without -auto-approve"
        };
        let detail = format!("{} was not confirmed; {remedy}", run.id);
        return Err(Failure::invalid(detail));
    }
    // A CLI asks for the apply before it reads the log, and again when the log has ended.
    if client.cli.is_some() && run.progress.cli_before_apply {
        let noted = service::note_cli_at_apply(&context, &run.id).await;
        // A failure to note this, as on a full disk, should not stop the CLI from following the apply.
        // But while the run's end is hidden from it, the CLI would exit with 0 after a failed apply.
        if run.hides_end_from_cli() {
            noted?;
        }
    }
    Ok(jsonapi::one(phase_resource(&run, Phase::Apply, &client)))
}
