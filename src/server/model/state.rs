//! A state version: one write of a workspace's state.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sqlx::query;

use crate::protocol::{EngineKind, JobId, RunId, WorkspaceId};
use crate::server::base::{Actor, BlobId, Db, Failure, Result, StateVersionId, to_body};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StateVersion {
    pub id: StateVersionId,
    pub workspace: WorkspaceId,
    /// Orders the versions of one workspace.
    pub position: i64,
    pub created_at: Timestamp,
    #[serde(default)]
    pub created_by: Actor,
    pub status: StateStatus,
    pub serial: u64,
    pub md5: String,
    /// A client need not announce the lineage, so it may be unknown until the file has come.
    pub lineage: Option<String>,
    #[serde(default)]
    pub size: Option<u64>,
    /// How many managed objects it holds, if the server has been able to count them.
    #[serde(default)]
    pub resource_count: Option<u64>,
    /// The job that wrote it, and its run; neither for a person's write.
    pub job: Option<JobId>,
    pub run: Option<RunId>,
    /// The engine that wrote it, where no run says so.
    #[serde(default)]
    pub engine: Option<EngineKind>,
    /// Whether this is a checkpoint, which the same job's next version replaces.
    pub intermediate: bool,
    /// A person asked to skip the checks of lineage and serial.
    pub force: bool,
    pub blob: Option<BlobId>,
    pub set_aside_because: Option<String>,
    /// Its id on the server that it was copied from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub copied_from: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum StateStatus {
    /// The version is announced, and its file is not yet uploaded.
    Pending,
    /// It is, or once was, the current state.
    Finalized,
    SetAside,
    /// A checkpoint whose file has given way to a newer one.
    Replaced,
}

impl StateStatus {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

impl Db {
    pub async fn state_version(&mut self, id: &StateVersionId) -> Result<StateVersion> {
        let select = query("SELECT body FROM state_versions WHERE id = $1").bind(id.as_str());
        self.first(select).await?.ok_or_else(|| Failure::not_found("state version"))
    }

    pub async fn save_state_version(&mut self, version: &StateVersion) -> Result<()> {
        let upsert = query(
            "INSERT INTO state_versions (id, workspace_id, status, md5, position, created_at, body)
             VALUES ($1, $2, $3, $4, $5, $6, $7)
             ON CONFLICT (id) DO UPDATE SET status = $3, position = $5, created_at = $6, body = $7",
        )
        .bind(version.id.as_str())
        .bind(version.workspace.as_str())
        .bind(version.status.as_str())
        .bind(version.md5.as_str())
        .bind(version.position)
        .bind(version.created_at.as_millisecond())
        .bind(to_body(version)?);
        self.execute(upsert).await
    }
}
