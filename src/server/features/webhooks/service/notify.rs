//! Stores a message for each webhook, in the transaction that moves a run. So none is lost, and none
//! tells of what did not happen.

use serde_json::Value;

use super::payload::Addressee;
use crate::server::base::Result;
use crate::server::change::Change;
use crate::server::features::webhooks::records::{Delivery, DeliveryId, Trigger};

impl Change<'_> {
    pub async fn notify(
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
