//! The workspaces whose runs may read another's state.

use axum::body::Body;
use axum::http::{Method, StatusCode};

use crate::protocol::WorkspaceId;
use crate::server::authz::{Action, Principal};
use crate::server::base::{Context, Result};
use crate::server::features::workspaces::documents::consumer_resource;
use crate::server::features::workspaces::service;
use crate::server::http::jsonapi::{self, Document, Identifier, Paging};
use crate::server::http::{NOTHING_TOLERATED, Need, Params, Route, Target};
use crate::server::model::Workspace;

pub fn routes() -> Vec<Route> {
    let reader = Need::On(Action::ReadWorkspace, Target::WORKSPACE);
    let admin = Need::On(Action::UpdateWorkspace, Target::WORKSPACE);
    let path = "/workspaces/{workspace}/relationships/remote-state-consumers";
    vec![
        Route::get(path, reader, list),
        Route::post(path, admin, change),
        Route::patch(path, admin, change),
        Route::delete(path, admin, change),
    ]
}

async fn list(
    context: Context,
    principal: Principal,
    workspace: Workspace,
    Params(paging): Params<Paging>,
) -> Result<Document> {
    let consumers = service::state_consumers(&context, &workspace, paging.page()).await?;
    Ok(paging.document(consumers, |found| consumer_resource(found, &principal)))
}

async fn change(
    context: Context,
    principal: Principal,
    workspace: Workspace,
    method: Method,
    body: Body,
) -> Result<StatusCode> {
    let named: Vec<Identifier<WorkspaceId>> = jsonapi::data(body, &NOTHING_TOLERATED).await?;
    let updated = service::update_workspace(&context, &principal, &workspace.id, |settings| {
        jsonapi::relate(&mut settings.state_consumers, &method, named.into_iter().map(|it| it.id));
        Ok(())
    });
    updated.await.map(|_| StatusCode::NO_CONTENT)
}
