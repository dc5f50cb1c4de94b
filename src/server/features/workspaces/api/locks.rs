//! Locking and unlocking a workspace.

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;

use crate::server::authz::Caller;
use crate::server::base::{Failure, Result};
use crate::server::features::workspaces::documents::workspace_resource;
use crate::server::http::jsonapi::{self, Document, one};
use crate::server::http::{Asker, Client, Need, Route, Shared, Subject};
use crate::server::model::{Access, Workspace};

pub fn routes() -> Vec<Route> {
    let apply = Need::Right(Access::Apply);
    vec![
        Route::post("/workspaces/{workspace}/actions/lock", apply, lock),
        Route::post("/workspaces/{workspace}/actions/unlock", apply, unlock),
        // The handler asks for `admin`, unless the lock is the caller's or an unconfirmed plan's.
        Route::post("/workspaces/{workspace}/actions/force-unlock", apply, force_unlock),
    ]
}

/// A CLI prints its own words for a 409 on these routes, and the server's for a 423.
fn answer(client: &Client, caller: &Caller, result: Result<Workspace>) -> Result<Document> {
    match result {
        Ok(workspace) => Ok(one(workspace_resource(&workspace, caller))),
        Err(failure) if failure.status == StatusCode::CONFLICT && client.cli.is_some() => {
            Err(Failure { status: StatusCode::LOCKED, ..failure })
        }
        Err(failure) => Err(failure),
    }
}

async fn lock(
    State(control): Shared,
    Extension(caller): Asker,
    Extension(workspace): Subject,
    client: Client,
    body: Body,
) -> Result<Document> {
    let reason = jsonapi::remark(body).await?;
    let locked = control.lock(&caller, &workspace.id, reason.as_deref().unwrap_or("none given"));
    answer(&client, &caller, locked.await)
}

async fn unlock(
    State(control): Shared,
    Extension(caller): Asker,
    Extension(workspace): Subject,
    client: Client,
) -> Result<Document> {
    answer(&client, &caller, control.unlock(&caller, &workspace.id).await)
}

async fn force_unlock(
    State(control): Shared,
    Extension(caller): Asker,
    Extension(workspace): Subject,
    client: Client,
) -> Result<Document> {
    answer(&client, &caller, control.force_unlock(&caller, &workspace.id).await)
}
