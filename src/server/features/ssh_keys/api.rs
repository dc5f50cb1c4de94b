//! The API's routes for SSH keys.

use axum::body::Body;
use axum::http::StatusCode;

use super::documents::key_resource;
use super::service;
use crate::server::authz::{Action, Principal};
use crate::server::base::{Context, MAX_DOCUMENT_BYTES, Result, SshKeyId};
use crate::server::http::jsonapi::{self, Created, Document, Paging, one};
use crate::server::http::{NOTHING_TOLERATED, Named, Need, Params, Route};

pub fn routes() -> Vec<Route> {
    let operator = Need::OnSite(Action::ManageSshKeys);
    vec![
        Route::get("/organizations/{org}/ssh-keys", operator, list),
        Route::post("/organizations/{org}/ssh-keys", operator, create),
        Route::get("/ssh-keys/{key}", operator, read),
        Route::patch("/ssh-keys/{key}", operator, update),
        Route::delete("/ssh-keys/{key}", operator, delete),
    ]
}

async fn list(context: Context, Params(paging): Params<Paging>) -> Result<Document> {
    Ok(paging.document(service::list_keys(&context, paging.page()).await?, key_resource))
}

async fn create(context: Context, principal: Principal, body: Body) -> Result<Created> {
    let changes = jsonapi::attributes(body, MAX_DOCUMENT_BYTES, &NOTHING_TOLERATED).await?;
    let key = service::save_ssh_key(&context, &principal, None, changes).await?;
    Ok(jsonapi::created(key_resource(&key)))
}

async fn read(context: Context, Named(id): Named<SshKeyId>) -> Result<Document> {
    Ok(one(key_resource(&service::get_key(&context, &id).await?)))
}

async fn update(
    context: Context,
    principal: Principal,
    Named(id): Named<SshKeyId>,
    body: Body,
) -> Result<Document> {
    let changes = jsonapi::attributes(body, MAX_DOCUMENT_BYTES, &NOTHING_TOLERATED).await?;
    let key = service::save_ssh_key(&context, &principal, Some(&id), changes).await?;
    Ok(one(key_resource(&key)))
}

async fn delete(
    context: Context,
    principal: Principal,
    Named(id): Named<SshKeyId>,
) -> Result<StatusCode> {
    service::delete_ssh_key(&context, &principal, &id).await.map(|()| StatusCode::NO_CONTENT)
}
