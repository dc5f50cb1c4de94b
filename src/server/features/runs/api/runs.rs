//! Creating, reading and steering runs.

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::http::{StatusCode, Uri};

use super::requests::Request;
use crate::protocol::{Phase, RunId};
use crate::server::base::{Failure, Result};
use crate::server::change::STALE;
use crate::server::features::runs::actions::RunAction;
use crate::server::features::runs::documents::{phase_resource, run_resource};
use crate::server::http::jsonapi::{self, Created, Document};
use crate::server::http::{Asker, Client, Named, Need, Route, Shared, Subject, harmless};
use crate::server::model::{Access, Status, run_of};

pub fn routes() -> Vec<Route> {
    let may_read = Need::Right(Access::Read);
    let mut routes = vec![
        Route::post("/runs", Need::User, create).including("runs"),
        Route::get("/runs/{run}", may_read, read).including("runs"),
        // The CLI asks for warnings here. The server has none to give: what it says goes in the log.
        Route::get("/runs/{run}/run-events", may_read, async || jsonapi::all([]))
            .including("run-events"),
        Route::get("/runs/{run}/plan", may_read, plan_of_run),
        Route::get("/plans/{plan}", may_read, plan),
        Route::get("/applies/{apply}", may_read, apply),
    ];
    routes.extend(RunAction::ALL.map(|action| {
        let path = format!("/runs/{{run}}/actions/{}", action.name());
        let handler =
            move |state, caller, client, id, body| act(state, caller, client, id, action, body);
        Route::post(&path, Need::Right(action.least_right()), handler)
    }));
    routes
}

async fn create(
    State(control): Shared,
    Extension(caller): Asker,
    client: Client,
    body: Body,
) -> Result<Created> {
    let mut new = jsonapi::data::<Request>(body, &harmless::RUN).await?.into_run(client.cli)?;
    new.drawing_cli = client.structured_cli;
    // The link that a CLI prints by itself is always to HTTPS.
    if client.cli.is_some() && client.origin.starts_with("http://") {
        new.link_from = Some(client.origin.clone());
    }
    let (run, workspace) = control.create_run(&caller, new).await?;
    Ok(jsonapi::created(run_resource(&run, &workspace, &caller, &client)))
}

async fn read(
    State(control): Shared,
    Extension(caller): Asker,
    Extension(workspace): Subject,
    client: Client,
    Named(id): Named<RunId>,
    uri: Uri,
) -> Result<Document> {
    let run = control.store.read().run(&id).await?;
    if client.cli.is_some() {
        // Only `apply FILE` asks in this way, and it has no words of its own for a stale plan.
        if uri.query() == Some("include=workspace") && run.waits_in_vain(&workspace) {
            return Err(Failure::conflict(STALE));
        }
        // At worst the plan gives way too soon, and can still be confirmed.
        let _ = control.note_cli_at_prompt(&run).await;
    }
    Ok(jsonapi::one(run_resource(&run, &workspace, &caller, &client)))
}

async fn act(
    State(control): Shared,
    Extension(caller): Asker,
    client: Client,
    Named(id): Named<RunId>,
    action: RunAction,
    body: Body,
) -> Result<StatusCode> {
    let comment = jsonapi::remark(body).await?;
    let is_cli = client.cli.is_some();
    let seen = if is_cli { Some(control.store.read().run(&id).await?) } else { None };
    let done = match (action, seen) {
        // `backend "remote"` confirms by itself if auto-apply was off when it read the workspace.
        (RunAction::Apply, Some(run)) if run.cli_lags() => return Ok(StatusCode::ACCEPTED),
        // An interrupted CLI never asks to discard.
        (RunAction::Cancel, Some(run)) if run.life.status == Status::Planned => RunAction::Discard,
        _ => action,
    };
    control.act_on_run(&caller, &id, done, comment.as_deref()).await?;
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
    State(control): Shared,
    client: Client,
    Named(id): Named<RunId>,
) -> Result<Document> {
    let run = control.store.read().run(&id).await?;
    if client.cli.is_some() && run.life.status == Status::Pending && !run.progress.cli_at_plan {
        control.note_cli_at_plan(&id).await?;
    }
    Ok(jsonapi::one(phase_resource(&run, Phase::Plan, &client)))
}

async fn plan(state: Shared, client: Client, Named(id): Named<String>) -> Result<Document> {
    plan_of_run(state, client, Named(run_of(Phase::Plan, &id)?)).await
}

async fn apply(
    State(control): Shared,
    Extension(workspace): Subject,
    client: Client,
    Named(id): Named<String>,
) -> Result<Document> {
    let run = control.store.read().run(&run_of(Phase::Apply, &id)?).await?;
    // These clients take a plan that cannot be confirmed for one that was, and wait for its log.
    if (client.cli.is_some() || client.is_outrider) && run.waits_in_vain(&workspace) {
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
    // A CLI asks before it reads the log, and again when the log has ended.
    if client.cli.is_some() && run.progress.cli_before_apply {
        let noted = control.note_cli_at_apply(&run.id).await;
        // A full disk is no reason to stop following an apply. But a hidden failure would exit with 0.
        if run.hides_end_from_cli() {
            noted?;
        }
    }
    Ok(jsonapi::one(phase_resource(&run, Phase::Apply, &client)))
}
