//! Locks that people take and break, and the one that a lost apply leaves.

use serde_json::json;

use crate::protocol::WorkspaceId;
use crate::server::authz::{Action, Principal, authorize};
use crate::server::base::{Context, Result, shortened};
use crate::server::change::Change;
use crate::server::features::pools;
use crate::server::model::{Event, Lock, Workspace};

pub async fn lock(
    context: &Context,
    principal: &Principal,
    id: &WorkspaceId,
    reason: &str,
) -> Result<Workspace> {
    let mut change = Change::begin_as(context, principal, Action::Lock, id).await?;
    if change.workspace.lock.is_some() {
        return Err(change.locked().await);
    }
    let reason = shortened(reason);
    change.audit(principal, "workspace.lock", id, json!({"reason": reason})).await?;
    let position = change.position();
    change.workspace.lock = Some(Lock::Person { holder: principal.into(), reason, position });
    change.commit().await
}

/// Only the user who holds the lock may release it this way.
pub async fn unlock(
    context: &Context,
    principal: &Principal,
    id: &WorkspaceId,
) -> Result<Workspace> {
    let mut change = Change::begin_as(context, principal, Action::Lock, id).await?;
    if !matches!(&change.workspace.lock, Some(Lock::Person { holder, .. }) if principal.is(holder))
    {
        return Err(change.locked().await);
    }
    change.workspace.lock = None;
    change.audit(principal, "workspace.unlock", id, json!({})).await?;
    change.commit().await
}

/// Breaks any lock but that of a plan or apply under way, which has to be canceled instead.
/// The right to apply is enough for one's own lock, and for a run's, which only loses its plan.
pub async fn force_unlock(
    context: &Context,
    principal: &Principal,
    id: &WorkspaceId,
) -> Result<Workspace> {
    let workspace = context.store.read().workspace(id).await?;
    let seen = workspace.lock.clone();
    let mut discardable = None;
    if let Some(Lock::Run { run }) = &seen {
        discardable = context.store.read().run(run).await?.life.is_parked().then_some(run);
    }
    let is_own = matches!(&seen, Some(Lock::Person { holder, .. }) if principal.is(holder));
    let action = if is_own || discardable.is_some() { Action::Lock } else { Action::BreakAnyLock };
    authorize(principal, action, &workspace)?;
    if let Some(Lock::Stranded { run, child: Some(child), .. }) = &seen {
        let pool = context.store.read().run(run).await?.execution.pool_id();
        pools::service::stop_lost_child(context, &pool, child).await?;
    }
    let mut change = Change::begin(context, id).await?;
    if let Some(Lock::Stranded { run, .. }) = &change.workspace.lock {
        change.workspace.lost_apply = change.workspace.loss_of(run);
    }
    match change.workspace.lock.clone() {
        Some(Lock::Run { run }) => {
            let mut run = change.db.run(&run).await?;
            if discardable != Some(&run.id) || !run.life.is_parked() {
                return Err(change.locked().await);
            }
            let cause = "The plan was discarded by force-unlock.";
            change.fire(&mut run, Event::Discard, Some(cause)).await?;
        }
        Some(Lock::Arriving { .. }) => return Err(change.locked().await),
        lock @ Some(_) if lock == seen => change.workspace.lock = None,
        _ => return Err(change.locked().await),
    }
    let workspace = change.workspace.slug();
    change.db.after_commit(move || tracing::info!(%workspace, "unlocked by force"));
    let mut details = json!({"lock": seen});
    if let Some(run) = change.workspace.unrestored_run().cloned() {
        details["unrestored-run"] = json!(run);
        let command = change.workspace.recover_command();
        change.db.after_commit(move || {
            tracing::warn!(%run, "the state may lack results of this apply, which `{command}` stores");
        });
    }
    change.audit(principal, "workspace.force-unlock", id, details).await?;
    change.commit().await
}
