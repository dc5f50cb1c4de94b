//! The API's routes for run triggers, and the list of all dependencies.

use axum::body::Body;
use axum::http::StatusCode;
use serde::Deserialize;

use super::documents::{dependency_resource, trigger_resource};
use super::records::RunTriggerId;
use super::service::{self, Direction};
use crate::protocol::WorkspaceId;
use crate::server::authz::{Action, Principal};
use crate::server::base::{Context, Result};
use crate::server::http::jsonapi::{self, Created, Data, Document, Identifier, Nothing, Paging};
use crate::server::http::{
    NOTHING_TOLERATED, Named, Need, Params, Route, Target, bad_query, parse_id,
};
use crate::server::model::Workspace;

const TRIGGER: Target = Target::Id("trigger", |context, id| {
    Box::pin(async { Ok(service::get_trigger(context, &parse_id(id)?).await?.workspace.id) })
});

pub fn routes() -> Vec<Route> {
    let all = "/workspaces/{workspace}/run-triggers";
    vec![
        Route::get(all, Need::On(Action::ReadWorkspace, Target::WORKSPACE), list)
            .taking(&["filter[run-trigger][type]"])
            .including("run-triggers"),
        Route::post(all, Need::On(Action::UpdateWorkspace, Target::WORKSPACE), create),
        Route::get("/run-triggers/{trigger}", Need::On(Action::ReadWorkspace, TRIGGER), read)
            .including("run-triggers"),
        Route::delete(
            "/run-triggers/{trigger}",
            Need::On(Action::UpdateWorkspace, TRIGGER),
            delete,
        ),
        Route::get("/organizations/{org}/dependencies", Need::User, list_dependencies),
    ]
}

#[derive(Deserialize)]
struct Filter {
    #[serde(rename = "filter[run-trigger][type]")]
    direction: Option<Direction>,
}

async fn list(
    context: Context,
    principal: Principal,
    workspace: Workspace,
    Params(paging): Params<Paging>,
    Params(filter): Params<Filter>,
) -> Result<Document> {
    let missing = || bad_query("give `filter[run-trigger][type]`, as `inbound` or `outbound`");
    let direction = filter.direction.ok_or_else(missing)?;
    let triggers = service::list_triggers(&context, &principal, &workspace.id, direction).await?;
    Ok(paging.document(paging.select(triggers), trigger_resource))
}

async fn create(
    context: Context,
    principal: Principal,
    workspace: Workspace,
    body: Body,
) -> Result<Created> {
    #[derive(Deserialize)]
    struct Request {
        #[serde(rename = "attributes")]
        _attributes: Option<Nothing>,
        relationships: Relationships,
    }
    #[derive(Deserialize)]
    struct Relationships {
        sourceable: Data<Identifier<WorkspaceId>>,
    }
    let request: Request = jsonapi::data(body, &NOTHING_TOLERATED).await?;
    let source = request.relationships.sourceable.data.id;
    let trigger = service::create_trigger(&context, &principal, &workspace.id, &source).await?;
    Ok(jsonapi::created(trigger_resource(&trigger)))
}

async fn read(context: Context, Named(id): Named<RunTriggerId>) -> Result<Document> {
    Ok(jsonapi::one(trigger_resource(&service::get_trigger(&context, &id).await?)))
}

async fn delete(
    context: Context,
    principal: Principal,
    Named(id): Named<RunTriggerId>,
) -> Result<StatusCode> {
    service::delete_trigger(&context, &principal, &id).await.map(|()| StatusCode::NO_CONTENT)
}

async fn list_dependencies(
    context: Context,
    principal: Principal,
    Params(paging): Params<Paging>,
) -> Result<Document> {
    let overview = service::overview(&context, &principal).await?;
    let page = paging.select(overview.dependencies.iter().collect());
    Ok(paging.document(page, |dependency| dependency_resource(&overview, dependency)))
}
