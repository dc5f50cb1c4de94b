//! Locking and unlocking a workspace.

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;

use super::jsonapi::{self, one};
use super::workspace_documents::resource;
use crate::server::api::client::Client;
use crate::server::api::{Asker, Document, Need, Route, Shared, Subject};
use crate::server::control::Caller;
use crate::server::failure::{Failure, Result};
use crate::server::store::{Access, Workspace};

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
        Ok(workspace) => Ok(one(resource(&workspace, caller))),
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
