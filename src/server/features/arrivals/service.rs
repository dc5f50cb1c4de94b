//! Holds a copy of a workspace until its cut-over, so that two servers never apply one state.

use serde_json::json;

use super::queries;
use super::records::CopyRecord;
use crate::protocol::WorkspaceId;
use crate::server::authz::{Action, Principal, Resource, authorize};
use crate::server::base::{Context, Failure, Listing, Page, Result, shortened};
use crate::server::change::Change;
use crate::server::model::{Lock, Mode};

const MAX_RECORD_ID_BYTES: usize = 1024;

/// Begins the hold. A workspace that has a state of its own is refused, so no copy can replace one.
pub async fn await_cut_over(
    context: &Context,
    principal: &Principal,
    id: &WorkspaceId,
    from: &str,
) -> Result<()> {
    let mut change = Change::begin_as(context, principal, Action::Migrate, id).await?;
    let from = shortened(from);
    let lock = Some(Lock::Arriving { from: from.clone() });
    if change.workspace.lock == lock {
        return Ok(());
    }
    if change.workspace.lock.is_some() {
        return Err(change.locked().await);
    }
    let runs = change.db.open_runs_of(id).await?;
    if change.workspace.current_state.is_some()
        || change.workspace.settings.execution.own_backend
        || runs.iter().any(|run| run.life.mode != Mode::Speculative)
    {
        return Err(Failure::conflict(format!(
            "{} has a state, a backend or unfinished runs of its own, which a copy must not \
             replace; rename or delete it",
            change.workspace.name
        )));
    }
    change.workspace.lock = lock;
    change.audit(principal, "workspace.await-cut-over", id, json!({"from": from})).await?;
    change.commit().await.map(drop)
}

/// Ends the hold, if the current state has this `md5`, or there is neither.
pub async fn cut_over(
    context: &Context,
    principal: &Principal,
    id: &WorkspaceId,
    md5: Option<&str>,
) -> Result<()> {
    let mut change = Change::begin_as(context, principal, Action::Migrate, id).await?;
    let current = match &change.workspace.current_state {
        Some(current) => Some(change.db.state_version(current).await?.md5),
        None => None,
    };
    if current.as_deref() != md5 {
        return Err(Failure::conflict(format!(
            "the current state of {} does not have that `md5`; copy the state again",
            change.workspace.name
        )));
    }
    let Some(from) = change.workspace.arriving_from().map(str::to_owned) else { return Ok(()) };
    change.workspace.lock = None;
    change.audit(principal, "workspace.cut-over", id, json!({"from": from, "md5": md5})).await?;
    change.commit().await.map(drop)
}

pub async fn list_records(context: &Context, page: Page) -> Result<Listing<CopyRecord>> {
    queries::copy_records(&mut context.store.read(), page).await
}

/// The audit trail has the change that a record tells of, and so not the record.
pub async fn save_record(
    context: &Context,
    principal: &Principal,
    record: &CopyRecord,
) -> Result<()> {
    authorize(principal, Action::Migrate, Resource::Site)?;
    if record.id.len() > MAX_RECORD_ID_BYTES || record.id.contains(char::is_control) {
        let detail = format!("a record's id is one line of at most {MAX_RECORD_ID_BYTES} bytes");
        return Err(Failure::invalid(detail));
    }
    let mut db = context.store.write().await?;
    queries::save_copy_record(&mut db, record).await?;
    db.commit().await
}
