//! Makes a copy of an earlier state the current one.

use futures_util::TryStreamExt;
use serde_json::json;

use super::renumber::Renumber;
use super::write::{accept_or_set_aside, stamp_of};
use crate::protocol::WorkspaceId;
use crate::server::authz::{Action, Principal, authorize};
use crate::server::base::{Context, Failure, Result, StateVersionId};
use crate::server::change::Change;
use crate::server::model::{Inventory, StateStatus, StateVersion, Unreadable, writer_of};

/// Makes a copy of the version `to` current. Unless it is encrypted, the copy gets a higher serial,
/// so that the engines take it for the newer state.
pub async fn roll_back_state(
    context: &Context,
    principal: &Principal,
    workspace: &WorkspaceId,
    to: &StateVersionId,
) -> Result<StateVersion> {
    let mut db = context.store.read();
    let (seen, old) = (db.workspace(workspace).await?, db.state_version(to).await?);
    authorize(principal, Action::RollBackState, &seen)?;
    let blob =
        old.blob.as_ref().filter(|_| old.workspace == *workspace).ok_or_else(|| {
            Failure::invalid(format!("{to} is not in the history of {}", seen.name))
        })?;
    let newest = match &seen.current_state {
        Some(current) => db.state_version(current).await?.serial.max(old.serial),
        None => old.serial,
    };
    let engine = writer_of(&mut db, &old).await?;
    // OpenTofu refuses a state whose serial is not the one in its encrypted part.
    let contents = context.store.blobs().get(blob).await?.parse(Inventory::read).await?;
    let resource_count = contents.as_ref().ok().map(Inventory::count);
    let serial = match contents {
        Err(Unreadable::Encrypted) => old.serial,
        Err(Unreadable::Storage(failure)) => return Err(failure),
        _ => newest.saturating_add(1),
    };
    let mut renumber = Renumber::to(serial);
    let bytes = context.store.blobs().get(blob).await?.bytes.map_err(Failure::storage);
    let file = context.store.blobs().put(bytes.map_ok(move |chunk| renumber.pass(&chunk))).await?;
    let (stamp, size) = stamp_of(context, &file).await?;

    let mut change = Change::begin(context, workspace).await?;
    change.require_free_for(principal).await?;
    if change.workspace.current_state != seen.current_state {
        return Err(Failure::conflict("the state has just changed; look at it, and try again"));
    }
    let mut version = StateVersion {
        id: StateVersionId::random(),
        workspace: workspace.clone(),
        position: change.position(),
        created_at: change.now,
        created_by: principal.into(),
        status: StateStatus::Pending,
        serial: stamp.serial,
        md5: stamp.md5,
        lineage: Some(stamp.lineage),
        size: Some(size),
        resource_count,
        job: None,
        run: None,
        engine,
        intermediate: false,
        force: true,
        blob: None,
        set_aside_because: None,
        copied_from: None,
    };
    accept_or_set_aside(&mut change, &mut version, file).await?;
    let details = json!({"to": to, "serial": version.serial});
    change.audit(principal, "state-version.rollback", &version.id, details).await?;
    change.commit().await.map(|_| version)
}
