//! Notification configurations.

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use serde_json::{Value, json};

use super::records::{Attempt, Webhook, WebhookId};
use super::service::url_context;
use crate::server::base::{Control, MAX_DOCUMENT_BYTES, Result};
use crate::server::http::jsonapi::{self, Created, Document, link};
use crate::server::http::{Asker, Client, Named, Need, Route, Shared, Subject, harmless};
use crate::server::model::Access;

pub fn routes() -> Vec<Route> {
    let admin = Need::Right(Access::Admin);
    let all = "/workspaces/{workspace}/notification-configurations";
    let one = "/notification-configurations/{webhook}";
    vec![
        Route::get(all, admin, list),
        Route::post(all, admin, create),
        Route::get(one, admin, read),
        Route::patch(one, admin, update),
        Route::delete(one, admin, delete),
        Route::post(&format!("{one}/actions/verify"), admin, verify),
    ]
}

fn resource(control: &Control, webhook: &Webhook) -> Result<Value> {
    let url = control.store.read().unseal(&url_context(&webhook.id), &webhook.url)?;
    let response = |attempt: &Attempt| {
        json!({
            "url": url,
            "code": attempt.code.map(|code| code.to_string()).unwrap_or_default(),
            "body": attempt.error.as_deref().unwrap_or_default(),
            "headers": {},
            "sent-at": attempt.sent_at,
            "successful": attempt.error.is_none().to_string(),
        })
    };
    Ok(json!({
        "type": "notification-configurations",
        "id": webhook.id,
        "attributes": {
            "name": webhook.name,
            "destination-type": "generic",
            "enabled": webhook.enabled,
            "url": url,
            "token": null,
            "triggers": webhook.triggers,
            "delivery-responses": Value::from_iter(webhook.last_attempt.iter().map(response)),
            "created-at": webhook.created_at,
            "updated-at": webhook.updated_at,
        },
        "relationships": {"subscribable": link("workspaces", webhook.workspace.as_str())},
    }))
}

async fn list(State(control): Shared, Extension(workspace): Subject) -> Result<Document> {
    let webhooks = control.store.read().webhooks_of(&workspace.id).await?;
    let resources = webhooks.iter().map(|webhook| resource(&control, webhook));
    Ok(jsonapi::all(resources.collect::<Result<Vec<_>>>()?))
}

async fn create(
    State(control): Shared,
    Extension(caller): Asker,
    Extension(workspace): Subject,
    client: Client,
    body: Body,
) -> Result<Created> {
    let new = jsonapi::attributes(body, MAX_DOCUMENT_BYTES, &harmless::WEBHOOK).await?;
    let (webhook, token) = control.create_webhook(&caller, &workspace, client.origin, new).await?;
    let mut resource = resource(&control, &webhook)?;
    resource["attributes"]["token"] = json!(token);
    Ok(jsonapi::created(resource))
}

async fn read(State(control): Shared, Named(id): Named<WebhookId>) -> Result<Document> {
    resource(&control, &control.store.read().webhook(&id).await?).map(jsonapi::one)
}

async fn update(
    State(control): Shared,
    Extension(caller): Asker,
    Extension(workspace): Subject,
    Named(id): Named<WebhookId>,
    body: Body,
) -> Result<Document> {
    let changes = jsonapi::attributes(body, MAX_DOCUMENT_BYTES, &harmless::WEBHOOK).await?;
    let webhook = control.update_webhook(&caller, &workspace, &id, changes).await?;
    resource(&control, &webhook).map(jsonapi::one)
}

async fn verify(
    State(control): Shared,
    Extension(caller): Asker,
    Extension(workspace): Subject,
    Named(id): Named<WebhookId>,
) -> Result<Document> {
    resource(&control, &control.verify_webhook(&caller, &workspace, &id).await?).map(jsonapi::one)
}

async fn delete(
    State(control): Shared,
    Extension(caller): Asker,
    Named(id): Named<WebhookId>,
) -> Result<StatusCode> {
    control.delete_webhook(&caller, &id).await.map(|()| StatusCode::NO_CONTENT)
}
