//! The API's routes for webhooks, which it calls notification configurations.

use axum::body::Body;
use axum::http::StatusCode;

use super::documents::webhook_resource;
use super::records::WebhookId;
use super::service;
use crate::server::authz::{Action, Principal};
use crate::server::base::{Context, MAX_DOCUMENT_BYTES, Result};
use crate::server::http::jsonapi::{self, Created, Document};
use crate::server::http::{Client, Named, Need, Route, Target, Tolerated, parse_id};
use crate::server::model::Workspace;

const WEBHOOK: Target = Target::Id("webhook", |context, id| {
    Box::pin(async { Ok(service::get_webhook(context, &parse_id(id)?).await?.workspace) })
});
const TOLERATED_IN_WEBHOOK: Tolerated = Tolerated {
    any: &["created-at", "delivery-responses", "subscribable", "updated-at"],
    only: &[],
};

pub fn routes() -> Vec<Route> {
    let on_workspace = Need::On(Action::ManageWebhooks, Target::WORKSPACE);
    let on_webhook = Need::On(Action::ManageWebhooks, WEBHOOK);
    let all = "/workspaces/{workspace}/notification-configurations";
    let one = "/notification-configurations/{webhook}";
    vec![
        Route::get(all, on_workspace, list),
        Route::post(all, on_workspace, create),
        Route::get(one, on_webhook, read),
        Route::patch(one, on_webhook, update),
        Route::delete(one, on_webhook, delete),
        Route::post(&format!("{one}/actions/verify"), on_webhook, verify),
    ]
}

async fn list(context: Context, workspace: Workspace) -> Result<Document> {
    let webhooks = service::list_webhooks(&context, &workspace.id).await?;
    let resources = webhooks.iter().map(|webhook| webhook_resource(&context, webhook));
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
    let mut resource = webhook_resource(&context, &webhook)?;
    resource.attributes.token = token;
    Ok(jsonapi::created(resource))
}

async fn read(context: Context, Named(id): Named<WebhookId>) -> Result<Document> {
    webhook_resource(&context, &service::get_webhook(&context, &id).await?).map(jsonapi::one)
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
    webhook_resource(&context, &webhook).map(jsonapi::one)
}

async fn verify(
    context: Context,
    principal: Principal,
    workspace: Workspace,
    Named(id): Named<WebhookId>,
) -> Result<Document> {
    let webhook = service::verify_webhook(&context, &principal, &workspace, &id).await?;
    webhook_resource(&context, &webhook).map(jsonapi::one)
}

async fn delete(
    context: Context,
    principal: Principal,
    Named(id): Named<WebhookId>,
) -> Result<StatusCode> {
    service::delete_webhook(&context, &principal, &id).await.map(|()| StatusCode::NO_CONTENT)
}
