//! Creating, finding, changing and deleting workspaces.

use axum::body::Body;
use axum::http::{HeaderMap, Method, StatusCode};
use serde::Deserialize;

use super::cli_version;
use super::requests::{Request, TOLERATED_IN_WORKSPACE};
use crate::protocol::WorkspaceId;
use crate::server::authz::{Action, Principal, find_workspace};
use crate::server::base::{Context, MAX_DOCUMENT_BYTES, Result, SshKeyId, name_taken};
use crate::server::features::git_hosts::service::examine_link;
use crate::server::features::workspaces::documents::{new_workspace_resource, workspace_resource};
use crate::server::features::workspaces::service::{self, Relocation};
use crate::server::http::jsonapi::{self, Created, Document, one};
use crate::server::http::{Client, NOTHING_TOLERATED, Named, Need, Route, Target};
use crate::server::model::{Workspace, WorkspaceSettings};

pub fn routes() -> Vec<Route> {
    let mut routes = vec![
        Route::post("/organizations/{org}/workspaces", Need::User, create).including("workspaces"),
        Route::patch(
            "/workspaces/{workspace}/relationships/ssh-key",
            Need::OnSite(Action::AssignPoolOrSshKey),
            assign_ssh_key,
        ),
        Route::post(
            "/workspaces/{workspace}/actions/release-names",
            Need::On(Action::UpdateWorkspace, Target::WORKSPACE),
            release_names,
        ),
    ];
    for (path, target) in [
        ("/workspaces/{workspace}", Target::WORKSPACE),
        ("/organizations/{org}/workspaces/{name}", Target::Name),
    ] {
        let need = |action| Need::On(action, target);
        routes.extend([
            Route::get(path, need(Action::FindWorkspace), read).including("workspaces"),
            Route::patch(path, need(Action::UpdateWorkspace), update).including("workspaces"),
            Route::delete(path, need(Action::DeleteWorkspace), delete),
            Route::post(
                &format!("{path}/actions/safe-delete"),
                need(Action::DeleteWorkspace),
                delete,
            ),
        ]);
    }
    routes
}

async fn create(
    context: Context,
    principal: Principal,
    client: Client,
    Named(organization): Named<String>,
    body: Body,
) -> Result<Created> {
    let request: Request =
        jsonapi::changes(body, &TOLERATED_IN_WORKSPACE, &new_workspace_resource()).await?;
    let name = request.attributes.name.clone().unwrap_or_default();
    let project = request.project();
    examine_link(&context, &principal, None, request.repository(None)?.as_ref()).await?;
    let from_cli = client.cli.is_some();
    let edit = |settings: &mut WorkspaceSettings| request.apply_to(settings, &client);
    let created = match project {
        Some(id) => {
            service::create_workspace_in(&context, &principal, id, name.clone(), edit).await
        }
        None => {
            service::create_workspace(
                &context,
                &principal,
                organization.clone(),
                name.clone(),
                edit,
            )
            .await
        }
    };
    let workspace = match created? {
        Some(workspace) => workspace,
        // A CLI creates a workspace only after finding the name free, so another `init` was quicker.
        None if from_cli => find_workspace(&context, &principal, &organization, &name).await?,
        None => return Err(name_taken(&name)),
    };
    Ok(jsonapi::created(workspace_resource(&workspace, &principal)))
}

async fn read(principal: Principal, workspace: Workspace, headers: HeaderMap) -> Document {
    let mut resource = workspace_resource(&workspace, &principal);
    cli_version::adapt(&mut resource.attributes.terraform_version, &headers);
    one(resource)
}

async fn update(
    context: Context,
    principal: Principal,
    workspace: Workspace,
    client: Client,
    body: Body,
) -> Result<Document> {
    let shown = workspace_resource(&workspace, &principal);
    let request: Request = jsonapi::changes(body, &TOLERATED_IN_WORKSPACE, &shown).await?;
    let followed = workspace.settings.git.repository.as_ref();
    examine_link(&context, &principal, followed, request.repository(followed)?.as_ref()).await?;
    let to = Relocation {
        name: request.attributes.name.clone(),
        project: request.project(),
        accept_new_subject: request.attributes.accept_new_subject == Some(true),
    };
    let edit = |settings: &mut WorkspaceSettings| request.apply_to(settings, &client);
    let updated =
        service::relocate_workspace(&context, &principal, &workspace.id, to, edit).await?;
    Ok(one(workspace_resource(&updated, &principal)))
}

async fn release_names(
    context: Context,
    principal: Principal,
    workspace: Workspace,
) -> Result<StatusCode> {
    service::release_names(&context, &principal, &workspace.id)
        .await
        .map(|()| StatusCode::NO_CONTENT)
}

async fn delete(
    context: Context,
    principal: Principal,
    workspace: Workspace,
    method: Method,
) -> Result<StatusCode> {
    // `safe-delete`, which is a POST, comes here too.
    let is_forced = method == Method::DELETE;
    service::delete_workspace(&context, &principal, &workspace.id, is_forced).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn assign_ssh_key(
    context: Context,
    principal: Principal,
    Named(workspace): Named<WorkspaceId>,
    body: Body,
) -> Result<Document> {
    #[derive(Default, Deserialize)]
    struct Attributes {
        #[serde(default, deserialize_with = "jsonapi::named")]
        id: Option<Option<SshKeyId>>,
    }
    let Attributes { id } =
        jsonapi::attributes(body, MAX_DOCUMENT_BYTES, &NOTHING_TOLERATED).await?;
    let updated = service::update_workspace(&context, &principal, &workspace, |settings| {
        settings.ssh_key = id.flatten();
        Ok(())
    });
    Ok(one(workspace_resource(&updated.await?, &principal)))
}
