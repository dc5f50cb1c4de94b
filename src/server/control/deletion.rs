//! Deleting a workspace, with its runs and states.

use serde_json::json;

use super::strays::Inventory;
use super::{Caller, Control};
use crate::protocol::WorkspaceId;
use crate::server::failure::{Failure, Result};
use crate::server::store::{Access, Lock, StateVersionId};

impl Control {
    /// Without `force`, only if its state has no resources.
    pub async fn delete_workspace(
        &self,
        caller: &Caller,
        id: &WorkspaceId,
        force: bool,
    ) -> Result<()> {
        let seen = self.store.read().workspace(id).await?;
        caller.require(Access::Admin, &seen.name)?;
        if !force
            && let Some(version) = &seen.current_state
            && self.may_have_resources(version).await?
        {
            return Err(Failure::conflict(format!(
                "the state of {} has resources; destroy them first, or delete it by force",
                seen.name
            )));
        }
        let mut change = self.change(id).await?;
        let is_in_use = match change.workspace.lock.clone() {
            Some(Lock::Run { run }) if force => {
                !change.db.run(&run).await?.life.status.awaits_confirmation()
            }
            lock => lock.is_some(),
        };
        if is_in_use {
            return Err(change.locked().await);
        }
        let jobs = change.db.open_jobs().await?;
        if let Some(job) = jobs.iter().find(|job| job.workspace == *id && !job.is_exporting()) {
            let detail = format!("{} is under way; cancel it, or wait until it ends", job.run);
            return Err(Failure::conflict(detail));
        }
        if change.workspace.current_state != seen.current_state {
            return Err(Failure::conflict("the state has just changed; look at it, and try again"));
        }
        change.audit(caller, "workspace.delete", id, json!({"force": force})).await?;
        change.db.delete_workspace(id).await?;
        change.db.commit().await
    }

    async fn may_have_resources(&self, version: &StateVersionId) -> Result<bool> {
        let inventory = self.open_state(version).await?.parse(Inventory::read).await?;
        Ok(inventory.is_none_or(|inventory| !inventory.is_empty()))
    }
}
