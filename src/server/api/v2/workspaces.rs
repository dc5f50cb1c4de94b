//! Creating, finding and changing workspaces.

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode};
use serde_json::json;

use super::harmless;
use super::jsonapi::{self, Created, one};
use super::workspace_documents::resource;
use super::workspace_requests::Request;
use crate::server::api::body::Named;
use crate::server::api::client::Client;
use crate::server::api::{Asker, Document, Need, Route, Shared, Subject};
use crate::server::control::name_taken;
use crate::server::failure::{Failure, Result};
use crate::server::store::{Access, WorkspaceSettings};

pub fn routes() -> Vec<Route> {
    let mut routes = vec![
        Route::post("/organizations/{org}/workspaces", Need::User, create).including("workspaces"),
    ];
    for path in ["/workspaces/{workspace}", "/organizations/{org}/workspaces/{name}"] {
        routes.extend([
            Route::get(path, Need::RightOrStateReader(Access::Read), read).including("workspaces"),
            Route::patch(path, Need::Right(Access::Admin), update).including("workspaces"),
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
    let unlocked = json!({"attributes": {"locked": false}});
    let request: Request = jsonapi::changes(body, &harmless::WORKSPACE, &unlocked).await?;
    let name = request.attributes.name.clone().unwrap_or_default();
    let from_cli = client.cli.is_some();
    let edit = |settings: &mut WorkspaceSettings| request.apply_to(settings, &client);
    let created = control.create_workspace(&caller, organization.clone(), name.clone(), edit);
    let workspace = match created.await? {
        Some(workspace) => workspace,
        // A CLI has just found the name free, so another `init` was quicker.
        None if from_cli => control.find_workspace(&caller, &organization, &name).await?,
        None => return Err(name_taken(&name)),
    };
    Ok(jsonapi::created(resource(&workspace, &caller)))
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
    let shown = resource(&workspace, &caller);
    let request: Request = jsonapi::changes(body, &harmless::WORKSPACE, &shown).await?;
    // Rights, identities and every `cloud` block go by the name.
    if request
        .attributes
        .name
        .as_ref()
        .is_some_and(|name| !name.eq_ignore_ascii_case(&workspace.name))
    {
        return Err(Failure::invalid("a workspace cannot be renamed"));
    }
    let edit = |settings: &mut WorkspaceSettings| request.apply_to(settings, &client);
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
