//! A webhook as the API shows it. The messages that it gets are in `service/payload.rs`.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Serialize;

use super::records::{Attempt, Format, Trigger, Webhook};
use super::service;
use crate::protocol::Secret;
use crate::server::base::{Context, ORGANIZATION, Result};
use crate::server::http::jsonapi::Resource;

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct WebhookAttributes {
    name: String,
    destination_type: Format,
    enabled: bool,
    url: Secret,
    /// Only the answer that creates a webhook can have its token.
    pub token: Option<Secret>,
    triggers: BTreeSet<Trigger>,
    delivery_responses: Vec<DeliveryResponse>,
    created_at: Timestamp,
    updated_at: Timestamp,
}

/// The outcome of an attempt to deliver. Clients expect `code` and `successful` as strings.
#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct DeliveryResponse {
    url: Secret,
    code: String,
    body: String,
    headers: NoHeaders,
    sent_at: Timestamp,
    successful: String,
}

#[derive(Serialize)]
struct NoHeaders {}

pub fn webhook_resource(
    context: &Context,
    webhook: &Webhook,
) -> Result<Resource<WebhookAttributes>> {
    let url = service::url_of(context, webhook)?;
    let response = |attempt: &Attempt| DeliveryResponse {
        url: url.clone(),
        code: attempt.code.map(|code| code.to_string()).unwrap_or_default(),
        body: attempt.error.clone().unwrap_or_default(),
        headers: NoHeaders {},
        sent_at: attempt.sent_at,
        successful: attempt.error.is_none().to_string(),
    };
    let attributes = WebhookAttributes {
        name: webhook.name.clone(),
        destination_type: webhook.format,
        enabled: webhook.enabled,
        url: url.clone(),
        token: None,
        triggers: webhook.triggers.clone(),
        delivery_responses: webhook.last_attempt.iter().map(response).collect(),
        created_at: webhook.created_at,
        updated_at: webhook.updated_at,
    };
    let resource = Resource::new("notification-configurations", &webhook.id, attributes);
    Ok(match (&webhook.source.workspace, &webhook.source.project) {
        (Some(id), _) => resource.link("subscribable", "workspaces", id),
        (None, Some(id)) => resource.link("subscribable", "projects", id),
        (None, None) => resource.link("subscribable", "organizations", ORGANIZATION),
    })
}
