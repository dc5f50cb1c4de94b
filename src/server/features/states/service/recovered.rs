//! What the recovery of a lost apply needs of the history: set-aside states, and a way to add one.

use bytes::Bytes;
use futures_util::stream;

use super::counts::count_resources;
use super::write::{accept_or_set_aside, stamp_of};
use crate::protocol::{RunId, StateStamp, WorkspaceId};
use crate::server::authz::Principal;
use crate::server::base::{Context, Db, Failure, NewBlob, Page, Result, StateVersionId};
use crate::server::change::Change;
use crate::server::features::states::queries;
use crate::server::model::{StateStatus, StateVersion};

const CHUNK_BYTES: usize = 1 << 20;

/// The workspace's latest set-aside versions, newest first.
pub async fn newest_set_aside(db: &mut Db, workspace: &WorkspaceId) -> Result<Vec<StateVersion>> {
    let newest = Page { number: 1, size: 100 };
    Ok(queries::state_versions(db, workspace, StateStatus::SetAside, newest).await?.items)
}

/// A state whose file is stored ahead of the transaction that makes it current.
pub struct StagedState {
    file: NewBlob,
    stamp: StateStamp,
    size: u64,
    resource_count: Option<u64>,
}

impl StagedState {
    pub async fn new(context: &Context, state: Bytes) -> Result<Self> {
        let chunks: Vec<_> = state.chunks(CHUNK_BYTES).map(|it| Ok(state.slice_ref(it))).collect();
        let file = context.store.blobs().put(stream::iter(chunks)).await?;
        let ((stamp, size), resource_count) =
            tokio::try_join!(stamp_of(context, &file), count_resources(context, file.id()))?;
        Ok(Self { file, stamp, size, resource_count })
    }

    /// Makes it the current state, as a person's write for `run`, or fails.
    pub async fn make_current(
        self,
        change: &mut Change<'_>,
        principal: &Principal,
        run: &RunId,
    ) -> Result<StateVersionId> {
        let mut version = StateVersion {
            id: StateVersionId::random(),
            workspace: change.workspace.id.clone(),
            position: change.position(),
            created_at: change.now,
            created_by: principal.into(),
            status: StateStatus::Pending,
            serial: self.stamp.serial,
            md5: self.stamp.md5,
            lineage: Some(self.stamp.lineage),
            size: Some(self.size),
            resource_count: self.resource_count,
            job: None,
            run: Some(run.clone()),
            engine: None,
            intermediate: false,
            force: false,
            blob: None,
            set_aside_because: None,
            copied_from: None,
        };
        accept_or_set_aside(change, &mut version, self.file).await?;
        match version.set_aside_because {
            None => Ok(version.id),
            Some(reason) => Err(Failure::conflict(format!(
                "the recovered state cannot be made current, because {reason}"
            ))),
        }
    }
}
