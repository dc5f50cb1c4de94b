//! Locks that people take and break, and the one that a lost apply leaves.

use serde_json::json;

use super::change::Change;
use super::text::shortened;
use super::{Caller, Control};
use crate::protocol::{Phase, WorkspaceId};
use crate::server::failure::{Failure, Result};
use crate::server::runs::Event;
use crate::server::store::{Access, Lock, Run, Workspace};

/// The push comes first, since waiting runs start as soon as the lock is gone.
pub(super) fn how_to_recover(workspace: &Workspace) -> String {
    format!(
        "If the agent rescued a newer state, or one was set aside (GET \
         /api/v2/workspaces/{}/state-versions?filter[status]=set_aside), push it first:\n  \
         terraform state push -lock=false FILE\n\
         Then unlock the workspace, which lets waiting runs start:\n  \
         terraform force-unlock -force {}",
        workspace.id,
        workspace.slug()
    )
}

impl Change<'_> {
    pub(super) async fn strand(&mut self, run: &Run) -> Result<()> {
        let error = run.progress.error.as_deref().and_then(|error| error.lines().next());
        let cause =
            error.unwrap_or("its apply did not end cleanly").trim_end_matches('.').to_owned();
        let child = self.job_of(run).await?.child;
        self.workspace.lock = Some(Lock::Stranded { run: run.id.clone(), cause, child });
        let advice = format!("\nThe workspace stays locked.\n{}", how_to_recover(&self.workspace));
        self.say(&run.id, Phase::Apply, &advice).await
    }

    /// A person writes state under their own lock, under none, or to mend a lost apply.
    pub(super) async fn require_free_for(&mut self, caller: &Caller) -> Result<()> {
        match &self.workspace.lock {
            None | Some(Lock::Stranded { .. }) => Ok(()),
            Some(Lock::Person { holder, .. }) if caller.is(holder) => Ok(()),
            Some(_) => Err(self.locked().await),
        }
    }

    /// A refusal that says who holds the lock.
    pub(super) async fn locked(&mut self) -> Failure {
        match self.obstacle().await {
            Ok(Some(obstacle)) => Failure::conflict(obstacle.description),
            Ok(None) => Failure::conflict(format!("{} is not locked", self.workspace.slug())),
            Err(failure) => failure,
        }
    }
}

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
