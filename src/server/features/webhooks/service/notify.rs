//! Stores a message for each webhook, in the transaction that moves a run. So none is lost, and none
//! tells of what did not happen.

use async_trait::async_trait;

use super::chat::{Message, body_of};
use super::payload::{Recipient, run_payload};
use crate::server::base::Result;
use crate::server::change::{Change, Observer};
use crate::server::features::webhooks::queries;
use crate::server::features::webhooks::records::{Delivery, DeliveryId, Trigger, Webhook};
use crate::server::model::{Mode, Run, Status, Verdict};

/// Stores a delivery for each enabled webhook of the workspace, its project or the site that has `trigger`.
pub async fn notify<Payload: Message>(
    change: &mut Change<'_>,
    trigger: Trigger,
    payload: impl Fn(&Recipient) -> Payload,
) -> Result<()> {
    let is_due = |webhook: &Webhook| webhook.enabled && webhook.triggers.contains(&trigger);
    let mut webhooks = queries::webhooks_over(&mut change.db, &change.workspace).await?;
    // The workspace's lock does not keep these from being deleted.
    if webhooks.iter().any(|webhook| is_due(webhook) && webhook.source.workspace.is_none()) {
        queries::lock_shared_webhooks(&mut change.db).await?;
        webhooks = queries::webhooks_over(&mut change.db, &change.workspace).await?;
    }
    for webhook in webhooks.into_iter().filter(is_due) {
        let id = DeliveryId::random();
        let to = Recipient::new(&change.context.settings, Some(&change.workspace), &webhook, &id);
        let payload = body_of(&payload(&to), webhook.format)?;
        let delivery = Delivery { id, webhook: webhook.id, created_at: change.now, payload };
        queries::add_delivery(&mut change.db, &delivery).await?;
    }
    Ok(())
}

pub struct WebhookObserver;

#[async_trait]
impl Observer for WebhookObserver {
    async fn run_changed(&self, change: &mut Change<'_>, run: &Run) -> Result<()> {
        if run.life.mode == Mode::Speculative {
            return Ok(());
        }
        let (trigger, message) = match run.life.status {
            Status::Pending => (Trigger::Created, "Run Created"),
            Status::Planning => (Trigger::Planning, "Run Planning"),
            Status::PlannedAndSaved if run.awaits_override() => {
                (Trigger::NeedsAttention, "Run Needs An Override")
            }
            Status::Planned | Status::PlannedAndSaved => {
                (Trigger::NeedsAttention, "Run Needs Attention")
            }
            Status::Applying => (Trigger::Applying, "Run Applying"),
            Status::Applied | Status::PlannedAndFinished => (Trigger::Completed, "Run Completed"),
            Status::Discarded => (Trigger::Completed, "Run Discarded"),
            Status::Canceled => (Trigger::Errored, "Run Canceled"),
            Status::Errored => (Trigger::Errored, "Run Errored"),
            Status::PlanQueued | Status::Confirmed | Status::ApplyQueued => return Ok(()),
        };
        let now = change.now;
        notify(change, trigger, |to| run_payload(to, run, trigger, message, now)).await
    }

    async fn gate_changed(&self, change: &mut Change<'_>, run: &Run, before: &Run) -> Result<()> {
        let awaits_a_person = |run: &Run| run.life.is_held() && run.gate_needs_a_person();
        if !awaits_a_person(run) || awaits_a_person(before) {
            return Ok(());
        }
        let (trigger, now) = (Trigger::NeedsAttention, change.now);
        let has_failed = run.life.gate.verdict == Verdict::Failed;
        let message = if has_failed { "Run Needs An Override" } else { "Run Needs Approval" };
        notify(change, trigger, |to| run_payload(to, run, trigger, message, now)).await
    }
}
