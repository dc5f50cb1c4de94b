//! The messages that webhooks get, in the shapes that Terraform Enterprise documents. No message
//! holds a log, an error or a variable's value.

use jiff::Timestamp;
use serde::Serialize;

use super::chat::{Message, Summary};
use crate::protocol::{RunId, WorkspaceId};
use crate::server::base::{ORGANIZATION, Settings};
use crate::server::features::webhooks::records::{DeliveryId, Trigger, Webhook, WebhookId};
use crate::server::model::{Assessment, Run, Status, Workspace, run_path};

/// The webhook that a message is for, and the delivery that carries it.
pub struct Recipient<'a> {
    origin: &'a str,
    /// A test message to a project's or the site's webhook is about none.
    workspace: Option<&'a Workspace>,
    webhook: &'a Webhook,
    delivery: &'a DeliveryId,
}

impl<'a> Recipient<'a> {
    pub fn new(
        settings: &'a Settings,
        workspace: Option<&'a Workspace>,
        webhook: &'a Webhook,
        delivery: &'a DeliveryId,
    ) -> Self {
        let origin = settings.public_address.as_ref().unwrap_or(&webhook.origin);
        Self { origin, workspace, webhook, delivery }
    }

    fn run_url(&self, run: &RunId) -> String {
        let path = self.workspace.map(|workspace| run_path(workspace, run));
        format!("{}/{}", self.origin, path.unwrap_or_default())
    }

    fn api_url(&self, kind: &str, id: &str) -> String {
        format!("{}/api/v2/{kind}/{id}", self.origin)
    }

    fn workspace_names(&self) -> WorkspaceNames {
        WorkspaceNames {
            workspace_id: self.workspace.map(|it| it.id.clone()),
            workspace_name: self.workspace.map(|it| it.name.clone()),
            organization_name: ORGANIZATION,
        }
    }
}

#[derive(Serialize)]
struct WorkspaceNames {
    workspace_id: Option<WorkspaceId>,
    workspace_name: Option<String>,
    organization_name: &'static str,
}

impl WorkspaceNames {
    fn title(&self, event: &str) -> String {
        format!("{}: {event}", self.workspace_name.as_deref().unwrap_or("Outrider"))
    }
}

/// A message about a run. A verification has the same shape, with `null` for all about the run.
#[derive(Serialize)]
pub struct RunPayload {
    payload_version: u8,
    delivery_id: DeliveryId,
    notification_configuration_id: WebhookId,
    run_url: Option<String>,
    run_id: Option<RunId>,
    run_message: Option<String>,
    run_created_at: Option<Timestamp>,
    run_created_by: Option<String>,
    #[serde(flatten)]
    workspace: WorkspaceNames,
    notifications: [Notification; 1],
}

impl Message for RunPayload {
    fn summary(&self) -> Summary {
        let [notification] = &self.notifications;
        let said = self.run_message.iter().filter(|message| !message.is_empty()).cloned();
        let asker = self.run_created_by.iter().map(|name| format!("Queued by {name}"));
        Summary {
            title: self.workspace.title(&notification.message),
            lines: said.chain(asker).collect(),
            link: self.run_url.clone(),
        }
    }
}

#[derive(Serialize)]
struct Notification {
    message: String,
    trigger: Cause,
    run_status: Option<Status>,
    run_updated_at: Option<Timestamp>,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Cause {
    Verification,
    #[serde(untagged)]
    Trigger(Trigger),
}

fn about_run(to: &Recipient, run: Option<&Run>, notification: Notification) -> RunPayload {
    RunPayload {
        payload_version: 1,
        delivery_id: to.delivery.clone(),
        notification_configuration_id: to.webhook.id.clone(),
        run_url: run.map(|run| to.run_url(&run.id)),
        run_id: run.map(|run| run.id.clone()),
        run_message: run.map(|run| run.message.clone()),
        run_created_at: run.map(|run| run.created_at),
        run_created_by: run.map(|run| run.created_by.name.clone()),
        workspace: to.workspace_names(),
        notifications: [notification],
    }
}

pub fn run_payload(
    to: &Recipient,
    run: &Run,
    trigger: Trigger,
    message: &str,
    now: Timestamp,
) -> RunPayload {
    let notification = Notification {
        message: message.to_owned(),
        trigger: Cause::Trigger(trigger),
        run_status: Some(run.life.status),
        run_updated_at: Some(now),
    };
    about_run(to, Some(run), notification)
}

pub fn verification_payload(to: &Recipient) -> RunPayload {
    let notification = Notification {
        message: format!("Verification of {}", to.webhook.name),
        trigger: Cause::Verification,
        run_status: None,
        run_updated_at: None,
    };
    about_run(to, None, notification)
}

/// A message about a drift check. Unlike a run's, its version is a string.
#[derive(Serialize)]
pub struct AssessmentPayload {
    payload_version: &'static str,
    delivery_id: DeliveryId,
    notification_configuration_id: WebhookId,
    notification_configuration_url: String,
    trigger_scope: &'static str,
    trigger: Trigger,
    message: &'static str,
    details: AssessmentDetails,
}

impl Message for AssessmentPayload {
    fn summary(&self) -> Summary {
        let result = &self.details.new_assessment_result;
        let counts = format!(
            "{} to add, {} to change, {} to destroy",
            result.resource_additions, result.resource_changes, result.resource_destructions
        );
        Summary {
            title: self.details.workspace.title(self.message),
            lines: Vec::from_iter(result.succeeded.then_some(counts)),
            link: Some(result.run_url.clone()),
        }
    }
}

#[derive(Serialize)]
struct AssessmentDetails {
    new_assessment_result: AssessmentResult,
    prior_assessment_result: Option<AssessmentResult>,
    #[serde(flatten)]
    workspace: WorkspaceNames,
}

#[derive(Serialize)]
struct AssessmentResult {
    id: String,
    url: String,
    run_url: String,
    succeeded: bool,
    drifted: bool,
    resource_additions: u64,
    resource_changes: u64,
    resource_destructions: u64,
    created_at: Timestamp,
}

pub fn assessment_payload(
    to: &Recipient,
    trigger: Trigger,
    new: &Assessment,
    prior: Option<&Assessment>,
) -> AssessmentPayload {
    let webhook = &to.webhook.id;
    AssessmentPayload {
        payload_version: "2",
        delivery_id: to.delivery.clone(),
        notification_configuration_id: webhook.clone(),
        notification_configuration_url: to.api_url("notification-configurations", webhook.as_str()),
        trigger_scope: "assessment",
        trigger,
        message: if new.drifted() { "Drift Detected" } else { "Drift Check Failed" },
        details: AssessmentDetails {
            new_assessment_result: assessment_result(to, new),
            prior_assessment_result: prior.map(|prior| assessment_result(to, prior)),
            workspace: to.workspace_names(),
        },
    }
}

fn assessment_result(to: &Recipient, result: &Assessment) -> AssessmentResult {
    let changes = result.changes.unwrap_or_default();
    AssessmentResult {
        id: result.id(),
        url: to.api_url("assessment-results", &result.id()),
        run_url: to.run_url(&result.run),
        succeeded: result.changes.is_some(),
        drifted: result.drifted(),
        resource_additions: changes.resource_additions,
        resource_changes: changes.resource_changes,
        resource_destructions: changes.resource_destructions,
        created_at: result.created_at,
    }
}
