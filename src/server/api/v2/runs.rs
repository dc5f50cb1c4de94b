//! Creating, reading, listing and steering runs.

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::http::header::USER_AGENT;
use axum::http::{HeaderMap, StatusCode};
use serde::Deserialize;
use serde_json::json;

use super::jsonapi::{self, Created, Paging};
use super::run_requests::Request;
use super::{run_documents, workspace_documents};
use crate::protocol::{Phase, RunId};
use crate::server::api::body::{Named, Params};
use crate::server::api::client::{Client, header};
use crate::server::api::{Asker, Document, Need, Route, Shared, Subject};
use crate::server::control::{RunAction, STALE};
use crate::server::failure::{Failure, Result};
use crate::server::runs::Status;
use crate::server::store::Access;

pub fn routes() -> Vec<Route> {
    let may_read = Need::Right(Access::Read);
    let mut routes = vec![
        Route::post("/runs", Need::User, create),
        Route::get("/runs/{run}", may_read, read),
        // The CLI asks for warnings here. The server has none to give: what it says goes in the log.
        Route::get("/runs/{run}/run-events", may_read, async || jsonapi::all([])),
        Route::get("/runs/{run}/plan", may_read, plan_of_run),
        Route::get("/plans/{plan}", may_read, plan),
        Route::get("/applies/{apply}", may_read, apply),
        Route::get("/workspaces/{workspace}/runs", may_read, list_of_workspace),
        Route::get("/organizations/{org}/runs", Need::User, list_of_organization),
        Route::get("/organizations/{org}/runs/queue", Need::User, list_unfinished),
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
    let mut new = jsonapi::data::<Request>(body).await?.into_run(client.cli)?;
    // The link that a CLI prints by itself is always to HTTPS.
    if client.cli.is_some() && client.origin.starts_with("http://") {
        new.link_from = Some(client.origin.clone());
    }
    let (run, workspace) = control.create_run(&caller, new).await?;
    Ok(jsonapi::created(run_documents::run(&run, &workspace, &caller, &client)))
}

#[derive(Deserialize)]
struct Include {
    #[serde(default)]
    include: String,
}

async fn read(
    State(control): Shared,
    Extension(caller): Asker,
    Extension(workspace): Subject,
    client: Client,
    Named(id): Named<RunId>,
    Params(Include { include }): Params<Include>,
) -> Result<Document> {
    let run = control.store.read().run(&id).await?;
    if client.cli.is_some() {
        // Only `apply FILE` asks in this way, and it has no words of its own for a stale plan.
        if include == "workspace"
            && run.life.status.awaits_confirmation()
            && run.is_stale(&workspace)
        {
            return Err(Failure::conflict(STALE));
        }
        // At worst the plan gives way too soon, and can still be confirmed.
        let _ = control.note_cli_at_prompt(&run).await;
    }
    let wanted = |name: &str| include.split(',').any(|part| part == name);
    let phases = [Phase::Plan, Phase::Apply].into_iter().filter(|phase| wanted(phase.as_str()));
    let mut included: Vec<_> =
        phases.map(|phase| run_documents::phase(&run, phase, &client)).collect();
    if wanted("workspace") {
        included.push(workspace_documents::resource(&workspace, &caller));
    }
    let data = run_documents::run(&run, &workspace, &caller, &client);
    Ok(Document(json!({"data": data, "included": included})))
}

async fn act(
    State(control): Shared,
    Extension(caller): Asker,
    client: Client,
    Named(id): Named<RunId>,
    action: RunAction,
    body: Body,
) -> Result<StatusCode> {
    let comment = jsonapi::remark(body, "comment").await?;
    let is_cli = client.cli.is_some();
    // `backend "remote"` confirms by itself if auto-apply was off when it read the workspace.
    if is_cli && action == RunAction::Apply && control.store.read().run(&id).await?.cli_lags() {
        return Ok(StatusCode::ACCEPTED);
    }
    control.act_on_run(&caller, &id, action, comment.as_deref()).await?;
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
    Ok(jsonapi::one(run_documents::phase(&run, Phase::Plan, &client)))
}

async fn plan(state: Shared, client: Client, Named(id): Named<String>) -> Result<Document> {
    plan_of_run(state, client, Named(run_documents::run_of(Phase::Plan, &id)?)).await
}

async fn apply(
    State(control): Shared,
    Extension(workspace): Subject,
    client: Client,
    headers: HeaderMap,
    Named(id): Named<String>,
) -> Result<Document> {
    let run = control.store.read().run(&run_documents::run_of(Phase::Apply, &id)?).await?;
    // These clients take a plan that cannot be confirmed for one that was, and wait for its log.
    let is_submit =
        header(&headers, USER_AGENT.as_str()).is_some_and(|name| name.starts_with("outrider/"));
    if (client.cli.is_some() || is_submit)
        && run.life.status.awaits_confirmation()
        && run.is_stale(&workspace)
    {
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
    Ok(jsonapi::one(run_documents::phase(&run, Phase::Apply, &client)))
}

async fn list_of_workspace(
    State(control): Shared,
    Extension(caller): Asker,
    Extension(workspace): Subject,
    client: Client,
    Params(paging): Params<Paging>,
) -> Result<Document> {
    let runs = control.store.read().runs_of(&workspace.id, paging.page()).await?;
    Ok(paging.document(runs, |run| run_documents::run(run, &workspace, &caller, &client)))
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StatusGroup {
    NonFinal,
    Final,
}

#[derive(Deserialize)]
struct Filter {
    #[serde(rename = "filter[agent_pool_names]")]
    pools: Option<String>,
    #[serde(rename = "filter[status_group]")]
    group: Option<StatusGroup>,
}

async fn list_of_organization(
    State(control): Shared,
    Extension(caller): Asker,
    client: Client,
    Named(organization): Named<String>,
    Params(paging): Params<Paging>,
    Params(filter): Params<Filter>,
) -> Result<Document> {
    let mut workspaces = control.readable_workspaces(&caller, &organization).await?;
    if let Some(names) = filter.pools {
        let mut pools = control.pools(&mut control.store.read()).await?;
        pools.retain(|pool| names.split(',').any(|name| name == pool.name));
        workspaces
            .retain(|each| pools.iter().any(|pool| pool.id == each.settings.execution.pool_id()));
    }
    let is_final = filter.group.map(|group| group == StatusGroup::Final);
    let runs = control.store.read().runs_in(&workspaces, is_final, paging.page()).await?;
    Ok(paging
        .document(runs, |(run, workspace)| run_documents::run(run, workspace, &caller, &client)))
}

async fn list_unfinished(
    state: Shared,
    caller: Asker,
    client: Client,
    organization: Named<String>,
    paging: Params<Paging>,
) -> Result<Document> {
    let filter = Filter { pools: None, group: Some(StatusGroup::NonFinal) };
    list_of_organization(state, caller, client, organization, paging, Params(filter)).await
}
