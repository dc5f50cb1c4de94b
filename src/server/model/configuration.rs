//! A configuration version: one upload of a workspace's code.

use serde::{Deserialize, Serialize};
use sqlx::query;

use super::revision::Revision;
use crate::protocol::{RunId, WorkspaceId};
use crate::server::base::{BlobId, ConfigurationId, Db, Failure, Result, TokenId, UserId, to_body};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Configuration {
    pub id: ConfigurationId,
    pub workspace: WorkspaceId,
    pub speculative: bool,
    /// Whether it becomes the workspace's current one only when a run of it is confirmed.
    #[serde(default)]
    pub provisional: bool,
    /// The token in whose name the upload queues a run.
    #[serde(default)]
    pub queues_as: Option<TokenId>,
    #[serde(default)]
    pub uploaded_by: Option<UserId>,
    pub archive: Option<BlobId>,
    /// Why the archive could not be stored.
    #[serde(default)]
    pub error: Option<String>,
    pub first_run: Option<RunId>,
    /// The commit that it is, if the server has fetched it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<Revision>,
}

impl Db {
    pub async fn configuration(&mut self, id: &ConfigurationId) -> Result<Configuration> {
        let select = query("SELECT body FROM configurations WHERE id = $1").bind(id.as_str());
        self.first(select).await?.ok_or_else(|| Failure::not_found("configuration version"))
    }

    pub async fn save_configuration(&mut self, configuration: &Configuration) -> Result<()> {
        let upsert = query(
            "INSERT INTO configurations (id, workspace_id, idle_since, body, created_at)
             VALUES ($1, $2, $3, $4, $3)
             ON CONFLICT (id) DO UPDATE SET idle_since = $3, body = $4",
        )
        .bind(configuration.id.as_str())
        .bind(configuration.workspace.as_str())
        .bind(jiff::Timestamp::now().as_millisecond())
        .bind(to_body(configuration)?);
        self.execute(upsert).await
    }
}
