//! Creates, changes, tests and deletes webhooks.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use super::chat::body_of;
use super::courier::CLAIM;
use super::destination::check_url;
use super::payload::{Recipient, verification_payload};
use super::sender::{Sender, url_label};
use super::source::{admit, edit_webhooks};
use crate::protocol::Secret;
use crate::server::authz::{Action, Principal, Resource, may};
use crate::server::base::{
    AuditEntry, Context, Failure, FailureKind, Result, check_label, name_taken,
};
use crate::server::features::webhooks::queries;
use crate::server::features::webhooks::records::{
    Attempt, DeliveryId, Format, Source, Trigger, Webhook, WebhookId,
};
use crate::server::model::Workspace;

const MAX_WEBHOOKS: usize = 20;
const MAX_TOKEN_BYTES: usize = 1024;
const DEFAULT_TRIGGERS: [Trigger; 4] =
    [Trigger::NeedsAttention, Trigger::Errored, Trigger::Drifted, Trigger::CheckFailed];

/// Changes to a webhook. A field that is unset stays as it is.
#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct WebhookChanges {
    destination_type: Option<Format>,
    name: Option<String>,
    enabled: Option<bool>,
    triggers: Option<BTreeSet<Trigger>>,
    url: Option<Secret>,
    token: Option<Secret>,
}

/// Creates a webhook. It also returns the token, if the server had to make one.
pub async fn create_webhook(
    context: &Context,
    principal: &Principal,
    source: Source,
    origin: String,
    mut new: WebhookChanges,
) -> Result<(Webhook, Option<Secret>)> {
    if new.name.is_none() || new.url.is_none() {
        return Err(Failure::invalid("a notification configuration needs `name` and `url`"));
    }
    new.token.take_if(|token| token.expose().is_empty());
    let made = new.token.is_none().then(Secret::random);
    new.token = new.token.or(made.clone());
    let now = Timestamp::now();
    let blank = Webhook {
        id: WebhookId::random(),
        source,
        name: String::new(),
        format: Format::Generic,
        enabled: false,
        triggers: DEFAULT_TRIGGERS.into(),
        url: String::new().into(),
        token: String::new().into(),
        may_be_private: false,
        origin,
        created_at: now,
        updated_at: now,
        last_attempt: None,
    };
    Ok((revise_webhook(context, principal, blank, new, true).await?, made))
}

pub async fn update_webhook(
    context: &Context,
    principal: &Principal,
    old: Webhook,
    changes: WebhookChanges,
) -> Result<Webhook> {
    revise_webhook(context, principal, old, changes, false).await
}

pub async fn verify_webhook(
    context: &Context,
    principal: &Principal,
    id: &WebhookId,
) -> Result<Webhook> {
    let webhook = queries::webhook(&mut context.store.read(), id).await?;
    let workspace = admit(context, principal, &webhook.source).await?;
    let attempt = send_test_message(context, workspace.as_ref(), &webhook).await?;
    let mut db = edit_webhooks(context, &webhook.source).await?;
    let webhook =
        Webhook { last_attempt: Some(attempt.clone()), ..queries::webhook(&mut db, id).await? };
    queries::save_webhook(&mut db, &webhook).await?;
    db.commit().await?;
    require_success(attempt).map(|_| webhook)
}

pub async fn delete_webhook(
    context: &Context,
    principal: &Principal,
    id: &WebhookId,
) -> Result<()> {
    let webhook = queries::webhook(&mut context.store.read(), id).await?;
    let workspace = admit(context, principal, &webhook.source).await?.map(|it| it.name);
    let mut db = edit_webhooks(context, &webhook.source).await?;
    queries::delete_webhook(&mut db, id).await?;
    let entry =
        AuditEntry::new("notification-configuration.delete", id, json!({"name": webhook.name}));
    db.audit(principal, AuditEntry { workspace, ..entry }).await?;
    db.commit().await
}

pub async fn get_webhook(
    context: &Context,
    principal: &Principal,
    id: &WebhookId,
) -> Result<Webhook> {
    let webhook = queries::webhook(&mut context.store.read(), id).await?;
    admit(context, principal, &webhook.source).await.map(|_| webhook)
}

pub async fn list_webhooks(
    context: &Context,
    principal: &Principal,
    source: &Source,
) -> Result<Vec<Webhook>> {
    admit(context, principal, source).await?;
    queries::webhooks_of(&mut context.store.read(), source).await
}

pub fn url_of(context: &Context, webhook: &Webhook) -> Result<Secret> {
    context.store.read().unseal(&url_label(&webhook.id), &webhook.url)
}

async fn revise_webhook(
    context: &Context,
    principal: &Principal,
    old: Webhook,
    changes: WebhookChanges,
    is_new: bool,
) -> Result<Webhook> {
    let workspace = admit(context, principal, &old.source).await?;
    let mut webhook = revised(context, principal, &old, changes)?;
    let is_rerouted = !old.enabled
        || (&old.url, &old.token, old.format) != (&webhook.url, &webhook.token, webhook.format);
    // The receiver may be slow, so it is asked before anything is locked.
    if webhook.enabled && is_rerouted {
        webhook.last_attempt =
            Some(require_success(send_test_message(context, workspace.as_ref(), &webhook).await?)?);
    }
    let mut db = edit_webhooks(context, &webhook.source).await?;
    let (same, others): (Vec<_>, Vec<_>) = (queries::webhooks_of(&mut db, &webhook.source).await?)
        .into_iter()
        .partition(|other| other.id == webhook.id);
    if !is_new && same.first().is_none_or(|now| now.updated_at != old.updated_at) {
        return Err(Failure::conflict("somebody else has just changed it; try again"));
    }
    if others.iter().any(|other| other.name == webhook.name) {
        return Err(name_taken(&webhook.name));
    }
    if others.len() >= MAX_WEBHOOKS {
        return Err(Failure::invalid(format!(
            "a workspace, a project or the site has at most {MAX_WEBHOOKS} notification configurations; delete one"
        )));
    }
    queries::save_webhook(&mut db, &webhook).await?;
    if !webhook.enabled {
        queries::delete_deliveries_to(&mut db, &webhook.id).await?;
    } else if is_rerouted {
        // The new destination may work, so retry soon. A delivery that is under way keeps its
        // claim.
        queries::hasten_deliveries_to(&mut db, &webhook.id, Timestamp::now() + CLAIM).await?;
    }
    let url = check_url(&db.unseal(&url_label(&webhook.id), &webhook.url)?)?;
    let details = json!({
        "name": webhook.name,
        "host": url.host_str(),
        "enabled": webhook.enabled,
        "triggers": webhook.triggers,
    });
    let what = format!("notification-configuration.{}", if is_new { "create" } else { "update" });
    let entry = AuditEntry::new(&what, &webhook.id, details);
    db.audit(principal, AuditEntry { workspace: workspace.map(|it| it.name), ..entry }).await?;
    db.commit().await.map(|()| webhook)
}

fn revised(
    context: &Context,
    principal: &Principal,
    old: &Webhook,
    changes: WebhookChanges,
) -> Result<Webhook> {
    let (db, old) = (context.store.read(), old.clone());
    let mut webhook = Webhook {
        name: changes.name.unwrap_or(old.name),
        format: changes.destination_type.unwrap_or(old.format),
        enabled: changes.enabled.unwrap_or(old.enabled),
        triggers: changes.triggers.unwrap_or(old.triggers),
        updated_at: Timestamp::now(),
        ..old
    };
    check_label("a notification configuration's name", &webhook.name)?;
    if let Some(url) = changes.url {
        check_url(&url)?;
        // Clients send the URL back with every change, so only a new URL changes `may_be_private`.
        let label = url_label(&webhook.id);
        let is_same = !webhook.url.as_str().is_empty()
            && db.unseal(&label, &webhook.url)?.expose() == url.expose();
        if !is_same {
            webhook.url = db.seal(&label, &url);
            webhook.may_be_private = may(principal, Action::SendToPrivateNetwork, Resource::Site);
        }
    }
    if let Some(token) = changes.token.filter(|token| !token.expose().is_empty()) {
        if token.expose().len() > MAX_TOKEN_BYTES {
            return Err(Failure::invalid(format!("`token` has at most {MAX_TOKEN_BYTES} bytes")));
        }
        webhook.token = db.seal(webhook.id.as_str(), &token);
    }
    Ok(webhook)
}

async fn send_test_message(
    context: &Context,
    workspace: Option<&Workspace>,
    webhook: &Webhook,
) -> Result<Attempt> {
    let id = DeliveryId::random();
    let payload = verification_payload(&Recipient::new(&context.settings, workspace, webhook, &id));
    let body = body_of(&payload, webhook.format)?;
    context.part::<Sender>().send(&context.store, webhook, body).await
}

fn require_success(attempt: Attempt) -> Result<Attempt> {
    match &attempt.error {
        None => Ok(attempt),
        Some(error) => Err(Failure::new(
            FailureKind::BadRequest,
            format!("a test message did not get through: {error}"),
        )),
    }
}
