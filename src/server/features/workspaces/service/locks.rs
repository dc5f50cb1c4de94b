//! Locks that people take and break, and the one that a lost apply leaves.

use serde_json::json;

use crate::protocol::WorkspaceId;
use crate::server::authz::Caller;
use crate::server::base::{Control, Failure, Result, shortened};
use crate::server::model::{Access, Event, Lock, Workspace};

impl Control {
    pub async fn lock(&self, caller: &Caller, id: &WorkspaceId, reason: &str) -> Result<Workspace> {
        let mut change = self.change_as(caller, Access::Apply, id).await?;
        if change.workspace.lock.is_some() {
            return Err(change.locked().await);
        }
        let reason = shortened(reason);
        change.audit(caller, "workspace.lock", id, json!({"reason": reason})).await?;
        let position = change.position();
        change.workspace.lock = Some(Lock::Person { holder: caller.into(), reason, position });
        change.commit().await
    }

    /// Only for the user who holds the lock.
    pub async fn unlock(&self, caller: &Caller, id: &WorkspaceId) -> Result<Workspace> {
        let mut change = self.change_as(caller, Access::Apply, id).await?;
        if !matches!(&change.workspace.lock, Some(Lock::Person { holder, .. }) if caller.is(holder))
        {
            return Err(change.locked().await);
        }
        change.workspace.lock = None;
        change.audit(caller, "workspace.unlock", id, json!({})).await?;
        change.commit().await
    }

    /// Breaks any lock but that of a plan or apply under way, which has to be canceled instead.
    /// Who may apply may break their own lock, and a run's, since that only discards its plan.
    pub async fn force_unlock(&self, caller: &Caller, id: &WorkspaceId) -> Result<Workspace> {
        let Workspace { name, lock: seen, settings, .. } = self.store.read().workspace(id).await?;
        let mut discardable = None;
        if let Some(Lock::Run { run }) = &seen {
            let status = self.store.read().run(run).await?.life.status;
            discardable = status.awaits_confirmation().then_some(run);
        }
        let is_own = matches!(&seen, Some(Lock::Person { holder, .. }) if caller.is(holder));
        let right = if is_own || discardable.is_some() { Access::Apply } else { Access::Admin };
        caller.require(right, &name)?;
        if let Some(Lock::Stranded { child: Some(child), .. }) = &seen {
            self.fleet_of(&settings.execution.pool_id()).await?.stop(child).await.map_err(
                |problem| {
                    let risk = "may still be applying, and cannot be stopped";
                    Failure::conflict(format!("the lost agent {child} {risk}: {problem}"))
                },
            )?;
        }
        let mut change = self.change(id).await?;
        match change.workspace.lock.clone() {
            Some(Lock::Run { run }) => {
                let mut run = change.db.run(&run).await?;
                if discardable != Some(&run.id) || !run.life.status.awaits_confirmation() {
                    return Err(change.locked().await);
                }
                let cause = "The plan was discarded by force-unlock.";
                change.fire(&mut run, Event::Discard, Some(cause)).await?;
            }
            lock @ Some(_) if lock == seen => change.workspace.lock = None,
            _ => return Err(change.locked().await),
        }
        let workspace = change.workspace.slug();
        change.db.after_commit(move || tracing::info!(%workspace, "unlocked by force"));
        change.audit(caller, "workspace.force-unlock", id, json!({"lock": seen})).await?;
        change.commit().await
    }
}
