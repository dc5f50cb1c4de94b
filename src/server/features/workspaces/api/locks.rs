//! Locking and unlocking a workspace.

use axum::body::Body;

use crate::server::authz::{Action, Principal};
use crate::server::base::{Context, Failure, FailureKind, Result};
use crate::server::features::workspaces::documents::workspace_resource;
use crate::server::features::workspaces::service;
use crate::server::http::jsonapi::{self, Document, one};
use crate::server::http::{Client, Need, Route, Target};
use crate::server::model::Workspace;

pub fn routes() -> Vec<Route> {
    let need = Need::On(Action::Lock, Target::WORKSPACE);
    vec![
        Route::post("/workspaces/{workspace}/actions/lock", need, lock),
        Route::post("/workspaces/{workspace}/actions/unlock", need, unlock),
        // The service also asks for `admin`, unless the lock is the caller's or an unconfirmed plan's.
        Route::post("/workspaces/{workspace}/actions/force-unlock", need, force_unlock),
    ]
}

/// Tells a CLI of a conflict with 423, because for a 409 it prints its own message, not the server's.
fn answer(client: &Client, principal: &Principal, result: Result<Workspace>) -> Result<Document> {
    match result {
        Ok(workspace) => Ok(one(workspace_resource(&workspace, principal))),
        Err(failure) if failure.kind == FailureKind::Conflict && client.cli.is_some() => {
            Err(Failure { kind: FailureKind::Locked, ..failure })
        }
        Err(failure) => Err(failure),
    }
}

async fn lock(
    context: Context,
    principal: Principal,
    workspace: Workspace,
    client: Client,
    body: Body,
) -> Result<Document> {
    let reason = jsonapi::remark(body).await?;
    let reason = reason.as_deref().unwrap_or("none given");
    answer(&client, &principal, service::lock(&context, &principal, &workspace.id, reason).await)
}

async fn unlock(
    context: Context,
    principal: Principal,
    workspace: Workspace,
    client: Client,
) -> Result<Document> {
    answer(&client, &principal, service::unlock(&context, &principal, &workspace.id).await)
}

async fn force_unlock(
    context: Context,
    principal: Principal,
    workspace: Workspace,
    client: Client,
) -> Result<Document> {
    answer(&client, &principal, service::force_unlock(&context, &principal, &workspace.id).await)
}
