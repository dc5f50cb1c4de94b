//! Deleting a workspace, with its runs and states.

use serde_json::json;

use crate::protocol::WorkspaceId;
use crate::server::authz::{Action, Principal, authorize};
use crate::server::base::{Context, Failure, Result, StateVersionId};
use crate::server::change::Change;
use crate::server::features::workspaces::queries;
use crate::server::features::{git_hosts, states};
use crate::server::model::{Inventory, Lock, Unreadable, Workspace};

/// Without `force`, deletes the workspace only if its state is known to have no resources.
pub async fn delete_workspace(
    context: &Context,
    principal: &Principal,
    id: &WorkspaceId,
    force: bool,
) -> Result<()> {
    let seen = context.store.read().workspace(id).await?;
    authorize(principal, Action::DeleteWorkspace, &seen)?;
    if !force
        && let Some(version) = &seen.current_state
        && has_resources(context, version).await?
    {
        return Err(Failure::conflict(format!(
            "the state of {} has resources; destroy them first, or delete it by force",
            seen.name
        )));
    }
    if !force && let Some(version) = unrecovered_state(context, &seen).await? {
        return Err(Failure::conflict(format!(
            "{version}, which an apply of {} wrote and which was set aside, has resources; \
             store it with `{}` and destroy them, or delete the workspace by force",
            seen.name,
            seen.recover_command()
        )));
    }
    if let Some(run) = seen.unrestored_run().filter(|_| !force) {
        return Err(Failure::conflict(format!(
            "{run} has left results that the state may lack; store them with `{}`, or \
             delete the workspace by force",
            seen.recover_command()
        )));
    }
    let mut change = Change::begin(context, id).await?;
    let is_in_use = match change.workspace.lock.clone() {
        Some(Lock::Run { run }) if force => !change.db.run(&run).await?.life.is_parked(),
        Some(Lock::Arriving { .. }) => false,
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
    change.audit(principal, "workspace.delete", id, json!({"force": force})).await?;
    if let Some(link) = &change.workspace.settings.git.repository {
        git_hosts::service::want_look(&mut change.db, &link.id()).await?;
    }
    queries::delete_workspace(&mut change.db, id).await?;
    change.db.commit().await
}

/// An apply's state with resources that was set aside after the current one was written. Its
/// agent has kept no copy.
async fn unrecovered_state(
    context: &Context,
    workspace: &Workspace,
) -> Result<Option<StateVersionId>> {
    let mut db = context.store.read();
    let current = match &workspace.current_state {
        Some(id) => db.state_version(id).await?.position,
        None => i64::MIN,
    };
    let aside = states::service::newest_set_aside(&mut db, &workspace.id).await?;
    let last = aside.into_iter().find(|it| it.job.is_some() && it.position > current);
    let Some(last) = last else { return Ok(None) };
    let has_resources = has_resources(context, &last.id).await?;
    Ok(has_resources.then_some(last.id))
}

async fn has_resources(context: &Context, version: &StateVersionId) -> Result<bool> {
    match states::service::open_state(context, version).await?.parse(Inventory::read).await? {
        Ok(inventory) => Ok(!inventory.is_empty()),
        Err(Unreadable::Storage(failure)) => Err(failure),
        Err(cause) => Err(Failure::conflict(format!(
            "the server cannot read the state {version}, since {cause}, and so it may have \
             resources; see to it that a destroy plans nothing, then delete the workspace by force"
        ))),
    }
}
