//! Deleting a workspace, with its runs and states.

use serde_json::json;

use crate::protocol::WorkspaceId;
use crate::server::authz::Caller;
use crate::server::base::{Control, Failure, Page, Result, StateVersionId};
use crate::server::model::{Access, Inventory, Lock, StateStatus, Unreadable, Workspace};

impl Control {
    /// Without `force`, only if its state is known to have no resources.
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
            && self.has_resources(version).await?
        {
            return Err(Failure::conflict(format!(
                "the state of {} has resources; destroy them first, or delete it by force",
                seen.name
            )));
        }
        if !force && let Some(version) = self.unrecovered_state(&seen).await? {
            return Err(Failure::conflict(format!(
                "{version}, which an apply of {} wrote and which was set aside, has resources; \
                 roll back to it and destroy them, or delete the workspace by force",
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

    /// An apply's state with resources that was set aside after the current one was written. Its
    /// agent has kept no copy.
    async fn unrecovered_state(&self, workspace: &Workspace) -> Result<Option<StateVersionId>> {
        let mut db = self.store.read();
        let current = match &workspace.current_state {
            Some(id) => db.state_version(id).await?.position,
            None => i64::MIN,
        };
        let newest = Page { number: 1, size: 100 };
        let aside = db.state_versions(&workspace.id, StateStatus::SetAside, newest).await?;
        let last = aside.items.into_iter().find(|it| it.job.is_some() && it.position > current);
        let Some(last) = last else { return Ok(None) };
        let has_resources = self.has_resources(&last.id).await?;
        Ok(has_resources.then_some(last.id))
    }

    async fn has_resources(&self, version: &StateVersionId) -> Result<bool> {
        match self.open_state(version).await?.parse(Inventory::read).await? {
            Ok(inventory) => Ok(!inventory.is_empty()),
            Err(Unreadable::Storage(failure)) => Err(failure),
            Err(cause) => Err(Failure::conflict(format!(
                "the server cannot read the state {version}, since {cause}, and so it may have \
                 resources; see to it that `state list` shows none, then delete the workspace by force"
            ))),
        }
    }
}
