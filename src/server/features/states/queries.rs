//! Lists and prunes state versions.

use jiff::Timestamp;
use sqlx::query;

use crate::protocol::WorkspaceId;
use crate::server::base::{Db, Listing, Page, Result};
use crate::server::model::{StateStatus, StateVersion};

pub async fn state_versions_with_md5(
    db: &mut Db,
    workspace: &WorkspaceId,
    md5: &str,
) -> Result<Vec<StateVersion>> {
    let select = query("SELECT body FROM state_versions WHERE workspace_id = $1 AND md5 = $2");
    db.all(select.bind(workspace.as_str()).bind(md5)).await
}

/// Returns a page of the workspace's versions with `status`, newest first.
pub async fn state_versions(
    db: &mut Db,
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
    db.listing(count, items, page).await
}

/// The state that was current before `version`.
pub async fn state_before(db: &mut Db, version: &StateVersion) -> Result<Option<StateVersion>> {
    let select = query(
        "SELECT body FROM state_versions WHERE workspace_id = $1 AND status = 'finalized' AND position < $2
         ORDER BY position DESC LIMIT 1",
    );
    db.first(select.bind(version.workspace.as_str()).bind(version.position)).await
}

/// Forgets the versions that have no file and were announced before `time`.
pub async fn prune_state_versions(
    db: &mut Db,
    workspace: &WorkspaceId,
    time: Timestamp,
) -> Result<()> {
    let delete = query(
        "DELETE FROM state_versions
         WHERE workspace_id = $1 AND status IN ('pending', 'replaced') AND created_at < $2",
    );
    db.execute(delete.bind(workspace.as_str()).bind(time.as_millisecond())).await
}
