//! What a run's progress leaves behind: its timeline, and messages for webhooks. Both are stored in
//! the transaction that moves the run, so that none is lost and none tells of what did not happen.

use serde_json::Value;

use super::change::Change;
use crate::server::failure::Result;
use crate::server::runs::{Mode, Status};
use crate::server::store::{Delivery, DeliveryId, Happening, Run, Trigger};
use crate::server::webhooks::payload::{self, Addressee};

impl Change<'_> {
    /// For a run that is new, or has a new status.
    pub(super) async fn record_status(&mut self, run: &Run) -> Result<()> {
        let status = run.life.status;
        if status != Status::Pending {
            self.db.add_moment(&run.id, Happening::Became { status }).await?;
        }
        self.track_drift(run).await?;
        if run.life.mode == Mode::Speculative {
            return Ok(());
        }
        self.workspace.last_run = Some(run.id.clone());
        let (trigger, message) = match status {
            Status::Pending => (Trigger::Created, "Run Created"),
            Status::Planning => (Trigger::Planning, "Run Planning"),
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
        let now = self.now;
        self.notify(trigger, |to| payload::run(to, run, trigger, message, now)).await
    }

    pub(super) async fn notify(
        &mut self,
        trigger: Trigger,
        payload: impl Fn(&Addressee) -> Value,
    ) -> Result<()> {
        for webhook in self.db.webhooks_of(&self.workspace.id).await? {
            if webhook.enabled && webhook.triggers.contains(&trigger) {
                let id = DeliveryId::random();
                let to = Addressee::new(&self.control.settings, &self.workspace, &webhook, &id);
                let payload = payload(&to).to_string();
                let delivery = Delivery { id, webhook: webhook.id, created_at: self.now, payload };
                self.db.add_delivery(&delivery).await?;
            }
        }
        Ok(())
    }
}
