//! Reads state versions and their files.

use crate::protocol::WorkspaceId;
use crate::server::authz::Principal;
use crate::server::base::{Context, Download, Failure, Listing, Page, Result, StateVersionId};
use crate::server::features::states::queries;
use crate::server::model::{StateRead, StateStatus, StateVersion, Workspace};

const READ_ATTEMPTS: usize = 3;

/// Opens a version's file. A checkpoint that has just been replaced yields the current state.
pub async fn open_state(context: &Context, id: &StateVersionId) -> Result<Download> {
    let mut db = context.store.read();
    let mut outcome = Err(Failure::not_found("state file"));
    for _ in 0..READ_ATTEMPTS {
        let mut version = db.state_version(id).await?;
        if version.status == StateStatus::Replaced {
            version = current_state(context, &db.workspace(&version.workspace).await?).await?;
        }
        if let Some(blob) = &version.blob {
            outcome = context.store.blobs().get(blob).await;
        }
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}

pub async fn current_state(context: &Context, workspace: &Workspace) -> Result<StateVersion> {
    let id = workspace.current_state.as_ref();
    context.store.read().state_version(id.ok_or_else(|| Failure::not_found("state version"))?).await
}

/// Remembers that a run's code has read another workspace's state or outputs. The read succeeds even
/// if this does not, since state has to stay readable when the disk is full.
pub async fn note_read(context: &Context, principal: &Principal, source: &Workspace) {
    let Principal::RunCode(job) = principal else { return };
    let record = async {
        let read = StateRead { source: source.id.clone(), state: source.current_state.clone() };
        let mut db = context.store.write().await?;
        db.add_state_read(&job.run, &read).await?;
        db.commit().await
    };
    if job.workspace != source.id
        && let Err(failure) = record.await
    {
        tracing::warn!(run = %job.run, "cannot note the dependency on {}: {failure}", source.name);
    }
}

pub async fn get_version(context: &Context, id: &StateVersionId) -> Result<StateVersion> {
    context.store.read().state_version(id).await
}

pub async fn version_before(
    context: &Context,
    version: &StateVersion,
) -> Result<Option<StateVersion>> {
    queries::state_before(&mut context.store.read(), version).await
}

/// Who wrote a version: the person who pushed it, or the one who queued its run.
pub async fn author_of(context: &Context, version: &StateVersion) -> Result<String> {
    match &version.run {
        Some(run) if version.created_by.user.is_none() => {
            Ok(context.store.read().run(run).await?.created_by.name)
        }
        _ => Ok(version.created_by.name.clone()),
    }
}

/// Returns a page of the workspace's versions with `status`, newest first.
pub async fn list_versions(
    context: &Context,
    workspace: &WorkspaceId,
    status: StateStatus,
    page: Page,
) -> Result<Listing<StateVersion>> {
    queries::state_versions(&mut context.store.read(), workspace, status, page).await
}
