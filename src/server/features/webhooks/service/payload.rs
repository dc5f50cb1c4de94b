//! The messages, in the shapes that Terraform Enterprise documents. They hold no log, error or value.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::protocol::{Changes, RunId};
use crate::server::base::Settings;
use crate::server::features::webhooks::records::{DeliveryId, Trigger, Webhook};
use crate::server::model::{Assessment, Run, Workspace, run_path};

pub struct Recipient<'a> {
    origin: &'a str,
    workspace: &'a Workspace,
    webhook: &'a Webhook,
    delivery: &'a DeliveryId,
}

impl<'a> Recipient<'a> {
    pub fn new(
        settings: &'a Settings,
        workspace: &'a Workspace,
        webhook: &'a Webhook,
        delivery: &'a DeliveryId,
    ) -> Self {
        let origin = settings.public_address.as_ref().unwrap_or(&webhook.origin);
        Self { origin, workspace, webhook, delivery }
    }

    fn run_url(&self, run: &RunId) -> String {
        format!("{}/{}", self.origin, run_path(self.workspace, run))
    }
}

fn about_run(to: &Recipient, run: Option<&Run>, notification: Value) -> Value {
    json!({
        "payload_version": 1,
        "delivery_id": to.delivery,
        "notification_configuration_id": to.webhook.id,
        "run_url": run.map(|run| to.run_url(&run.id)),
        "run_id": run.map(|run| &run.id),
        "run_message": run.map(|run| &run.message),
        "run_created_at": run.map(|run| run.created_at),
        "run_created_by": run.map(|run| &run.created_by.name),
        "workspace_id": to.workspace.id,
        "workspace_name": to.workspace.name,
        "organization_name": to.workspace.organization,
        "notifications": [notification],
    })
}

pub fn run_payload(
    to: &Recipient,
    run: &Run,
    trigger: Trigger,
    message: &str,
    now: Timestamp,
) -> Value {
    let notification = json!({
        "message": message,
        "trigger": trigger,
        "run_status": run.life.status,
        "run_updated_at": now,
    });
    about_run(to, Some(run), notification)
}

pub fn verification_payload(to: &Recipient) -> Value {
    let notification = json!({
        "message": format!("Verification of {}", to.webhook.name),
        "trigger": "verification",
        "run_status": null,
        "run_updated_at": null,
    });
    about_run(to, None, notification)
}

pub fn assessment_payload(
    to: &Recipient,
    trigger: Trigger,
    new: &Assessment,
    prior: Option<&Assessment>,
) -> Value {
    let api = format!("{}/api/v2", to.origin);
    let result = |result: &Assessment| {
        let Changes { resource_additions, resource_changes, resource_destructions, .. } =
            result.changes.unwrap_or_default();
        json!({
            "id": result.id(),
            "url": format!("{api}/assessment-results/{}", result.id()),
            "run_url": to.run_url(&result.run),
            "succeeded": result.changes.is_some(),
            "drifted": result.drifted(),
            "resource_additions": resource_additions,
            "resource_changes": resource_changes,
            "resource_destructions": resource_destructions,
            "created_at": result.created_at,
        })
    };
    json!({
        "payload_version": "2",
        "delivery_id": to.delivery,
        "notification_configuration_id": to.webhook.id,
        "notification_configuration_url": format!("{api}/notification-configurations/{}", to.webhook.id),
        "trigger_scope": "assessment",
        "trigger": trigger,
        "message": if new.drifted() { "Drift Detected" } else { "Drift Check Failed" },
        "details": {
            "new_assessment_result": result(new),
            "prior_assessment_result": prior.map(result),
            "workspace_id": to.workspace.id,
            "workspace_name": to.workspace.name,
            "organization_name": to.workspace.organization,
        },
    })
}
