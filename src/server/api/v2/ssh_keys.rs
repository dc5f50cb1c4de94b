//! SSH keys, whose values are never shown.

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::harmless;
use super::jsonapi::{self, Created, Paging, one};
use super::workspace_documents;
use crate::protocol::WorkspaceId;
use crate::server::api::body::{Named, Params};
use crate::server::api::{Asker, Document, Need, Route, Shared};
use crate::server::failure::Result;
use crate::server::settings::MAX_DOCUMENT_BYTES;
use crate::server::store::{SshKey, SshKeyId};

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/organizations/{org}/ssh-keys", Need::Operator, list),
        Route::post("/organizations/{org}/ssh-keys", Need::Operator, create),
        Route::get("/ssh-keys/{key}", Need::Operator, read),
        Route::patch("/ssh-keys/{key}", Need::Operator, update),
        Route::delete("/ssh-keys/{key}", Need::Operator, delete),
        Route::patch("/workspaces/{workspace}/relationships/ssh-key", Need::Operator, assign),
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

async fn assign(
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
    Ok(one(workspace_documents::resource(&updated.await?, &caller)))
}
