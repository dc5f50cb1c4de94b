//! The API's routes for webhooks, which it calls notification configurations.

use axum::body::Body;
use axum::http::StatusCode;

use super::documents::webhook_resource;
use super::records::{Source, WebhookId};
use super::service;
use crate::server::authz::{Action, Principal};
use crate::server::base::{Context, MAX_DOCUMENT_BYTES, Result};
use crate::server::http::jsonapi::{self, Created, Document};
use crate::server::http::{Client, Named, Need, Route, Target, Tolerated};

const TOLERATED_IN_WEBHOOK: Tolerated = Tolerated {
    any: &["created-at", "delivery-responses", "subscribable", "updated-at"],
    only: &[],
};

pub fn routes() -> Vec<Route> {
    let of_site = Need::OnSite(Action::ManageWebhooks);
    let sources = [
        ("/workspaces/{workspace}", Need::On(Action::ManageWebhooks, Target::WORKSPACE)),
        ("/projects/{project}", of_site),
        ("/organizations/{org}", of_site),
    ];
    let lists = sources.into_iter().flat_map(|(source, need)| {
        let all = format!("{source}/notification-configurations");
        [Route::get(&all, need, list), Route::post(&all, need, create)]
    });
    // The service asks for the right that the webhook's source needs.
    let one = "/notification-configurations/{webhook}";
    let singles = [
        Route::get(one, Need::User, read),
        Route::patch(one, Need::User, update),
        Route::delete(one, Need::User, delete),
        Route::post(&format!("{one}/actions/verify"), Need::User, verify),
    ];
    lists.chain(singles).collect()
}

async fn list(
    context: Context,
    principal: Principal,
    Named(source): Named<Source>,
) -> Result<Document> {
    let webhooks = service::list_webhooks(&context, &principal, &source).await?;
    let resources = webhooks.iter().map(|webhook| webhook_resource(&context, webhook));
    Ok(jsonapi::all(resources.collect::<Result<Vec<_>>>()?))
}

async fn create(
    context: Context,
    principal: Principal,
    Named(source): Named<Source>,
    client: Client,
    body: Body,
) -> Result<Created> {
    let new = jsonapi::attributes(body, MAX_DOCUMENT_BYTES, &TOLERATED_IN_WEBHOOK).await?;
    let (webhook, token) =
        service::create_webhook(&context, &principal, source, client.origin, new).await?;
    let mut resource = webhook_resource(&context, &webhook)?;
    resource.attributes.token = token;
    Ok(jsonapi::created(resource))
}

async fn read(
    context: Context,
    principal: Principal,
    Named(id): Named<WebhookId>,
) -> Result<Document> {
    webhook_resource(&context, &service::get_webhook(&context, &principal, &id).await?)
        .map(jsonapi::one)
}

async fn update(
    context: Context,
    principal: Principal,
    Named(id): Named<WebhookId>,
    body: Body,
) -> Result<Document> {
    let old = service::get_webhook(&context, &principal, &id).await?;
    let changes = jsonapi::attributes(body, MAX_DOCUMENT_BYTES, &TOLERATED_IN_WEBHOOK).await?;
    let webhook = service::update_webhook(&context, &principal, old, changes).await?;
    webhook_resource(&context, &webhook).map(jsonapi::one)
}

async fn verify(
    context: Context,
    principal: Principal,
    Named(id): Named<WebhookId>,
) -> Result<Document> {
    let webhook = service::verify_webhook(&context, &principal, &id).await?;
    webhook_resource(&context, &webhook).map(jsonapi::one)
}

async fn delete(
    context: Context,
    principal: Principal,
    Named(id): Named<WebhookId>,
) -> Result<StatusCode> {
    service::delete_webhook(&context, &principal, &id).await.map(|()| StatusCode::NO_CONTENT)
}
