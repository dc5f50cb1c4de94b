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
    vec![
        Route::post(
            "/workspaces/{workspace}/actions/lock",
            Need::On(Action::Lock, Target::WORKSPACE),
            lock,
        ),
        Route::post(
            "/workspaces/{workspace}/actions/unlock",
            Need::On(Action::Lock, Target::WORKSPACE),
            unlock,
        ),
        // The handler asks for `admin`, unless the lock is the caller's or an unconfirmed plan's.
        Route::post(
            "/workspaces/{workspace}/actions/force-unlock",
            Need::On(Action::Lock, Target::WORKSPACE),
            force_unlock,
        ),
    ]
}

/// A CLI prints its own words for a 409 on these routes, and the server's for a 423.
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
    let locked = service::lock(
        &context,
        &principal,
        &workspace.id,
        reason.as_deref().unwrap_or("none given"),
    );
    answer(&client, &principal, locked.await)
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
