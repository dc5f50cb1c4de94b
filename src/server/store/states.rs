//! State versions.

use jiff::Timestamp;
use sqlx::query;

use super::db::to_body;
use super::{Db, Listing, Page, StateStatus, StateVersion, StateVersionId};
use crate::protocol::WorkspaceId;
use crate::server::failure::{Failure, Result};

impl Db {
    pub async fn state_version(&mut self, id: &StateVersionId) -> Result<StateVersion> {
        let select = query("SELECT body FROM state_versions WHERE id = $1").bind(id.as_str());
        self.first(select).await?.ok_or_else(|| Failure::not_found("state version"))
    }

    pub async fn state_versions_with_md5(
        &mut self,
        workspace: &WorkspaceId,
        md5: &str,
    ) -> Result<Vec<StateVersion>> {
        let select = query("SELECT body FROM state_versions WHERE workspace_id = $1 AND md5 = $2");
        self.all(select.bind(workspace.as_str()).bind(md5)).await
    }

    /// Newest first.
    pub async fn state_versions(
        &mut self,
        workspace: &WorkspaceId,
        status: StateStatus,
        page: Page,
    ) -> Result<Listing<StateVersion>> {
        let [count, items] = [
            "SELECT COUNT(*) FROM state_versions WHERE workspace_id = $1 AND status = $2",
            "SELECT body FROM state_versions WHERE workspace_id = $1 AND status = $2
             ORDER BY position DESC LIMIT $3 OFFSET $4",
        ]
        .map(|sql| query(sql).bind(workspace.as_str()).bind(status.as_str()));
        self.listing(count, items, page).await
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

    /// Forgets the versions that have no file and were announced before `time`.
    pub async fn prune_state_versions(
        &mut self,
        workspace: &WorkspaceId,
        time: Timestamp,
    ) -> Result<()> {
        let delete = query(
            "DELETE FROM state_versions
             WHERE workspace_id = $1 AND status IN ('pending', 'replaced') AND created_at < $2",
        );
        self.execute(delete.bind(workspace.as_str()).bind(time.as_millisecond())).await
    }
}
