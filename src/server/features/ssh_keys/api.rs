//! SSH keys, whose values are never shown.

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use serde_json::{Value, json};

use super::records::SshKey;
use crate::server::base::{MAX_DOCUMENT_BYTES, Result, SshKeyId};
use crate::server::http::jsonapi::{self, Created, Document, Paging, one};
use crate::server::http::{Asker, Named, Need, Params, Route, Shared, harmless};

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/organizations/{org}/ssh-keys", Need::Operator, list),
        Route::post("/organizations/{org}/ssh-keys", Need::Operator, create),
        Route::get("/ssh-keys/{key}", Need::Operator, read),
        Route::patch("/ssh-keys/{key}", Need::Operator, update),
        Route::delete("/ssh-keys/{key}", Need::Operator, delete),
    ]
}

fn resource(key: &SshKey) -> Value {
    json!({"type": "ssh-keys", "id": key.id, "attributes": {"name": key.name}})
}

async fn list(State(control): Shared, Params(paging): Params<Paging>) -> Result<Document> {
    let mut db = control.store.read();
    Ok(paging.document(paging.select(db.ssh_keys().await?), resource))
}

async fn create(State(control): Shared, Extension(caller): Asker, body: Body) -> Result<Created> {
    let changes = jsonapi::attributes(body, MAX_DOCUMENT_BYTES, &harmless::NOTHING).await?;
    Ok(jsonapi::created(resource(&control.save_ssh_key(&caller, None, changes).await?)))
}

async fn read(State(control): Shared, Named(id): Named<SshKeyId>) -> Result<Document> {
    Ok(one(resource(&control.store.read().ssh_key(&id).await?)))
}

async fn update(
    State(control): Shared,
    Extension(caller): Asker,
    Named(id): Named<SshKeyId>,
    body: Body,
) -> Result<Document> {
    let changes = jsonapi::attributes(body, MAX_DOCUMENT_BYTES, &harmless::NOTHING).await?;
    Ok(one(resource(&control.save_ssh_key(&caller, Some(&id), changes).await?)))
}

async fn delete(
    State(control): Shared,
    Extension(caller): Asker,
    Named(id): Named<SshKeyId>,
) -> Result<StatusCode> {
    control.delete_ssh_key(&caller, &id).await.map(|()| StatusCode::NO_CONTENT)
}
