//! Notification configurations.

use axum::body::Body;
use axum::http::StatusCode;
use serde_json::{Value, json};

use super::records::{Attempt, Webhook, WebhookId};
use super::service;
use crate::server::authz::{Action, Principal};
use crate::server::base::{Context, MAX_DOCUMENT_BYTES, Result};
use crate::server::http::jsonapi::{self, Created, Document, link};
use crate::server::http::{Client, Named, Need, Route, Target, Tolerated, parse_id};
use crate::server::model::Workspace;

const WEBHOOK: Target = Target::Id("webhook", |context, id| {
    Box::pin(async { Ok(service::get_webhook(context, &parse_id(id)?).await?.workspace) })
});
pub const TOLERATED_IN_WEBHOOK: Tolerated = Tolerated {
    any: &["created-at", "delivery-responses", "subscribable", "updated-at"],
    only: &[],
};

pub fn routes() -> Vec<Route> {
    let all = "/workspaces/{workspace}/notification-configurations";
    let one = "/notification-configurations/{webhook}";
    vec![
        Route::get(all, Need::On(Action::ManageWebhooks, Target::WORKSPACE), list),
        Route::post(all, Need::On(Action::ManageWebhooks, Target::WORKSPACE), create),
        Route::get(one, Need::On(Action::ManageWebhooks, WEBHOOK), read),
        Route::patch(one, Need::On(Action::ManageWebhooks, WEBHOOK), update),
        Route::delete(one, Need::On(Action::ManageWebhooks, WEBHOOK), delete),
        Route::post(
            &format!("{one}/actions/verify"),
            Need::On(Action::ManageWebhooks, WEBHOOK),
            verify,
        ),
    ]
}

fn resource(context: &Context, webhook: &Webhook) -> Result<Value> {
    let url = service::url_of(context, webhook)?;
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

async fn list(context: Context, workspace: Workspace) -> Result<Document> {
    let webhooks = service::list_webhooks(&context, &workspace.id).await?;
    let resources = webhooks.iter().map(|webhook| resource(&context, webhook));
    Ok(jsonapi::all(resources.collect::<Result<Vec<_>>>()?))
}

async fn create(
    context: Context,
    principal: Principal,
    workspace: Workspace,
    client: Client,
    body: Body,
) -> Result<Created> {
    let new = jsonapi::attributes(body, MAX_DOCUMENT_BYTES, &TOLERATED_IN_WEBHOOK).await?;
    let (webhook, token) =
        service::create_webhook(&context, &principal, &workspace, client.origin, new).await?;
    let mut resource = resource(&context, &webhook)?;
    resource["attributes"]["token"] = json!(token);
    Ok(jsonapi::created(resource))
}

async fn read(context: Context, Named(id): Named<WebhookId>) -> Result<Document> {
    resource(&context, &service::get_webhook(&context, &id).await?).map(jsonapi::one)
}

async fn update(
    context: Context,
    principal: Principal,
    workspace: Workspace,
    Named(id): Named<WebhookId>,
    body: Body,
) -> Result<Document> {
    let changes = jsonapi::attributes(body, MAX_DOCUMENT_BYTES, &TOLERATED_IN_WEBHOOK).await?;
    let webhook = service::update_webhook(&context, &principal, &workspace, &id, changes).await?;
    resource(&context, &webhook).map(jsonapi::one)
}

async fn verify(
    context: Context,
    principal: Principal,
    workspace: Workspace,
    Named(id): Named<WebhookId>,
) -> Result<Document> {
    resource(&context, &service::verify_webhook(&context, &principal, &workspace, &id).await?)
        .map(jsonapi::one)
}

async fn delete(
    context: Context,
    principal: Principal,
    Named(id): Named<WebhookId>,
) -> Result<StatusCode> {
    service::delete_webhook(&context, &principal, &id).await.map(|()| StatusCode::NO_CONTENT)
}
