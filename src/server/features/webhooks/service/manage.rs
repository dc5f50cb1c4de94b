//! Making, changing and testing webhooks.

use std::collections::BTreeSet;

use axum::http::StatusCode;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use super::courier::CLAIM;
use super::destination::check_url;
use super::payload::{Addressee, verification_payload};
use super::sender::url_context;
use crate::protocol::Secret;
use crate::server::authz::Caller;
use crate::server::base::{Control, Failure, Result, check_label, name_taken};
use crate::server::features::webhooks::records::{
    Attempt, DeliveryId, Trigger, Webhook, WebhookId,
};
use crate::server::model::{Access, Workspace};

const MAX_WEBHOOKS: usize = 20;
const MAX_TOKEN_BYTES: usize = 1024;
const DEFAULT_TRIGGERS: [Trigger; 4] =
    [Trigger::NeedsAttention, Trigger::Errored, Trigger::Drifted, Trigger::CheckFailed];

/// What is unset stays as it is.
#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct WebhookChanges {
    destination_type: Option<String>,
    name: Option<String>,
    enabled: Option<bool>,
    triggers: Option<BTreeSet<Trigger>>,
    url: Option<Secret>,
    token: Option<Secret>,
}

impl Control {
    /// Also returns the token, if the server had to make it.
    pub async fn create_webhook(
        &self,
        caller: &Caller,
        workspace: &Workspace,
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
            workspace: workspace.id.clone(),
            name: String::new(),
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
        Ok((self.revise_webhook(caller, workspace, blank, new, true).await?, made))
    }

    pub async fn update_webhook(
        &self,
        caller: &Caller,
        workspace: &Workspace,
        id: &WebhookId,
        changes: WebhookChanges,
    ) -> Result<Webhook> {
        let old = self.store.read().webhook(id).await?;
        self.revise_webhook(caller, workspace, old, changes, false).await
    }

    async fn revise_webhook(
        &self,
        caller: &Caller,
        workspace: &Workspace,
        old: Webhook,
        changes: WebhookChanges,
        is_new: bool,
    ) -> Result<Webhook> {
        caller.require(Access::Admin, &workspace.name)?;
        let mut webhook = self.revised(caller, &old, changes)?;
        let is_rerouted = !old.enabled || (&old.url, &old.token) != (&webhook.url, &webhook.token);
        // The receiver may be slow, so it is asked before the workspace is locked.
        if webhook.enabled && is_rerouted {
            webhook.last_attempt = Some(require_success(self.try_out(workspace, &webhook).await?)?);
        }
        let mut change = self.change(&webhook.workspace).await?;
        let (same, others): (Vec<_>, Vec<_>) = (change.db.webhooks_of(&workspace.id).await?)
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
                "a workspace has at most {MAX_WEBHOOKS} notification configurations; delete one"
            )));
        }
        change.db.save_webhook(&webhook).await?;
        if !webhook.enabled {
            change.db.delete_deliveries_to(&webhook.id).await?;
        } else if is_rerouted {
            // It may be mended now. A delivery that is on its way keeps its claim.
            change.db.hasten_deliveries_to(&webhook.id, change.now + CLAIM).await?;
        }
        let url = check_url(&change.db.unseal(&url_context(&webhook.id), &webhook.url)?)?;
        let details = json!({
            "name": webhook.name,
            "host": url.host_str(),
            "enabled": webhook.enabled,
            "triggers": webhook.triggers,
        });
        let what =
            format!("notification-configuration.{}", if is_new { "create" } else { "update" });
        change.audit(caller, &what, &webhook.id, details).await?;
        change.commit().await.map(|_| webhook)
    }

    fn revised(&self, caller: &Caller, old: &Webhook, changes: WebhookChanges) -> Result<Webhook> {
        if changes.destination_type.is_some_and(|kind| kind != "generic") {
            return Err(Failure::invalid("the only `destination-type` is `generic`"));
        }
        let (db, old) = (self.store.read(), old.clone());
        let mut webhook = Webhook {
            name: changes.name.unwrap_or(old.name),
            enabled: changes.enabled.unwrap_or(old.enabled),
            triggers: changes.triggers.unwrap_or(old.triggers),
            updated_at: Timestamp::now(),
            ..old
        };
        check_label("a notification configuration's name", &webhook.name)?;
        if let Some(url) = changes.url {
            check_url(&url)?;
            // Clients send the URL back with every change, which neither makes nor undoes a choice.
            let context = url_context(&webhook.id);
            let is_same = !webhook.url.as_str().is_empty()
                && db.unseal(&context, &webhook.url)?.expose() == url.expose();
            if !is_same {
                webhook.url = db.seal(&context, &url);
                webhook.may_be_private = caller.is_operator();
            }
        }
        if let Some(token) = changes.token.filter(|token| !token.expose().is_empty()) {
            if token.expose().len() > MAX_TOKEN_BYTES {
                return Err(Failure::invalid(format!(
                    "`token` has at most {MAX_TOKEN_BYTES} bytes"
                )));
            }
            webhook.token = db.seal(webhook.id.as_str(), &token);
        }
        Ok(webhook)
    }

    async fn try_out(&self, workspace: &Workspace, webhook: &Webhook) -> Result<Attempt> {
        let id = DeliveryId::random();
        let payload =
            verification_payload(&Addressee::new(&self.settings, workspace, webhook, &id));
        self.sender.send(&self.store, webhook, payload.to_string()).await
    }

    pub async fn verify_webhook(
        &self,
        caller: &Caller,
        workspace: &Workspace,
        id: &WebhookId,
    ) -> Result<Webhook> {
        caller.require(Access::Admin, &workspace.name)?;
        let attempt = self.try_out(workspace, &self.store.read().webhook(id).await?).await?;
        let mut change = self.change(&workspace.id).await?;
        let webhook =
            Webhook { last_attempt: Some(attempt.clone()), ..change.db.webhook(id).await? };
        change.db.save_webhook(&webhook).await?;
        change.commit().await?;
        require_success(attempt).map(|_| webhook)
    }

    pub async fn delete_webhook(&self, caller: &Caller, id: &WebhookId) -> Result<()> {
        let webhook = self.store.read().webhook(id).await?;
        let mut change = self.change_as(caller, Access::Admin, &webhook.workspace).await?;
        change.db.delete_webhook(id).await?;
        let details = json!({"name": webhook.name});
        change.audit(caller, "notification-configuration.delete", id, details).await?;
        change.commit().await.map(drop)
    }
}

fn require_success(attempt: Attempt) -> Result<Attempt> {
    match &attempt.error {
        None => Ok(attempt),
        Some(error) => Err(Failure::new(
            StatusCode::BAD_REQUEST,
            format!("a test message did not get through: {error}"),
        )),
    }
}
