//! Creating, finding and changing workspaces.

use std::collections::BTreeMap;

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode};

use super::jsonapi::{self, Created, Paging, one};
use super::tags;
use super::workspace_documents::{Request, resource};
use crate::server::api::body::{Named, Params};
use crate::server::api::client::Client;
use crate::server::api::{Asker, Document, Need, Route, Shared, Subject};
use crate::server::control::name_taken;
use crate::server::failure::{Failure, Result};
use crate::server::store::{Access, WorkspaceSettings};

pub fn routes() -> Vec<Route> {
    let mut routes = vec![
        Route::get("/organizations/{org}/workspaces", Need::User, list),
        Route::post("/organizations/{org}/workspaces", Need::User, create),
    ];
    for path in ["/workspaces/{workspace}", "/organizations/{org}/workspaces/{name}"] {
        routes.extend([
            Route::get(path, Need::RightOrStateReader(Access::Read), read),
            Route::patch(path, Need::Right(Access::Admin), update),
            Route::delete(path, Need::Right(Access::Admin), delete),
            Route::post(&format!("{path}/actions/safe-delete"), Need::Right(Access::Admin), delete),
        ]);
    }
    routes
}

async fn create(
    State(control): Shared,
    Extension(caller): Asker,
    client: Client,
    Named(organization): Named<String>,
    body: Body,
) -> Result<Created> {
    let request: Request = jsonapi::data(body).await?;
    let name = request.attributes.name.clone().unwrap_or_default();
    let from_cli = client.cli.is_some();
    let edit = |settings: &mut WorkspaceSettings| request.apply_to(settings, from_cli);
    let created = control.create_workspace(&caller, organization.clone(), name.clone(), edit);
    let workspace = match created.await? {
        Some(workspace) => workspace,
        // A CLI has just found the name free, so another `init` was quicker.
        None if from_cli => control.store.read().workspace_named(&organization, &name).await?,
        None => return Err(name_taken(&name)),
    };
    Ok(jsonapi::created(resource(&workspace, &caller)))
}

async fn list(
    State(control): Shared,
    Extension(caller): Asker,
    Named(organization): Named<String>,
    Params(paging): Params<Paging>,
    Params(params): Params<BTreeMap<String, String>>,
) -> Result<Document> {
    let part = params.get("search[name]").map(|part| part.to_lowercase()).unwrap_or_default();
    let mut found = control.readable_workspaces(&caller, &organization).await?;
    found.retain(|workspace| {
        workspace.name.to_lowercase().contains(&part) && tags::satisfy(&workspace.settings, &params)
    });
    Ok(paging.document(paging.select(found), |workspace| resource(workspace, &caller)))
}

async fn read(
    Extension(caller): Asker,
    Extension(workspace): Subject,
    headers: HeaderMap,
) -> Document {
    one(super::cli_version::adapt(resource(&workspace, &caller), &headers))
}

async fn update(
    State(control): Shared,
    Extension(caller): Asker,
    Extension(workspace): Subject,
    client: Client,
    body: Body,
) -> Result<Document> {
    let request: Request = jsonapi::data(body).await?;
    // Rights, identities and every `cloud` block go by the name.
    if request.attributes.name.as_ref().is_some_and(|name| *name != workspace.name) {
        return Err(Failure::invalid("a workspace cannot be renamed"));
    }
    let edit = |settings: &mut WorkspaceSettings| request.apply_to(settings, client.cli.is_some());
    Ok(one(resource(&control.update_workspace(&caller, &workspace.id, edit).await?, &caller)))
}

async fn delete(
    State(control): Shared,
    Extension(caller): Asker,
    Extension(workspace): Subject,
    method: Method,
) -> Result<StatusCode> {
    control.delete_workspace(&caller, &workspace.id, method == Method::DELETE).await?;
    Ok(StatusCode::NO_CONTENT)
}
