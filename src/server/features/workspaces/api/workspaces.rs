//! Creating, finding and changing workspaces.

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode};
use serde::Deserialize;
use serde_json::json;

use super::cli_version;
use super::requests::Request;
use crate::protocol::WorkspaceId;
use crate::server::base::{Failure, MAX_DOCUMENT_BYTES, Result, SshKeyId, name_taken};
use crate::server::features::workspaces::documents::workspace_resource;
use crate::server::http::jsonapi::{self, Created, Document, one};
use crate::server::http::{Asker, Client, Named, Need, Route, Shared, Subject, harmless};
use crate::server::model::{Access, WorkspaceSettings};

pub fn routes() -> Vec<Route> {
    let mut routes = vec![
        Route::post("/organizations/{org}/workspaces", Need::User, create).including("workspaces"),
        Route::patch(
            "/workspaces/{workspace}/relationships/ssh-key",
            Need::Operator,
            assign_ssh_key,
        ),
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
    Ok(jsonapi::created(workspace_resource(&workspace, &caller)))
}

async fn read(
    Extension(caller): Asker,
    Extension(workspace): Subject,
    headers: HeaderMap,
) -> Document {
    one(cli_version::adapt(workspace_resource(&workspace, &caller), &headers))
}

async fn update(
    State(control): Shared,
    Extension(caller): Asker,
    Extension(workspace): Subject,
    client: Client,
    body: Body,
) -> Result<Document> {
    let shown = workspace_resource(&workspace, &caller);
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
    Ok(one(workspace_resource(
        &control.update_workspace(&caller, &workspace.id, edit).await?,
        &caller,
    )))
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

async fn assign_ssh_key(
    State(control): Shared,
    Extension(caller): Asker,
    Named(workspace): Named<WorkspaceId>,
    body: Body,
) -> Result<Document> {
    #[derive(Default, Deserialize)]
    struct Attributes {
        #[serde(default, deserialize_with = "jsonapi::named")]
        id: Option<Option<SshKeyId>>,
    }
    let Attributes { id } =
        jsonapi::attributes(body, MAX_DOCUMENT_BYTES, &harmless::NOTHING).await?;
    let updated = control.update_workspace(&caller, &workspace, |settings| {
        settings.ssh_key = id.flatten();
        Ok(())
    });
    Ok(one(workspace_resource(&updated.await?, &caller)))
}
