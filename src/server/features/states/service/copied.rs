//! Takes in another server's history of states, whatever its serials and lineages.

use bytes::Bytes;
use futures_util::Stream;
use jiff::Timestamp;
use serde_json::json;

use super::counts::count_resources;
use super::write::stamp_of;
use crate::protocol::WorkspaceId;
use crate::server::authz::{Action, Principal};
use crate::server::base::{Context, Failure, Result, StateVersionId, shortened};
use crate::server::change::Change;
use crate::server::features::states::queries;
use crate::server::model::{StateStatus, StateVersion};

/// A state version, as the server that it comes from has it.
pub struct Original {
    pub id: String,
    pub created_at: Timestamp,
    /// Rises with the history, so that versions can arrive in any order.
    pub order: u64,
    pub md5: String,
}

/// Adds a version to the history of a workspace that awaits its cut-over, unless it is there. The
/// version with the highest `order` is the current one.
pub async fn keep_copied_state(
    context: &Context,
    principal: &Principal,
    workspace: &WorkspaceId,
    original: Original,
    bytes: impl Stream<Item = Result<Bytes>>,
) -> Result<()> {
    // Positions of this server's own changes are positive, so every copy comes before them.
    let position = i64::try_from(original.order).map(|order| i64::MIN + order);
    let position = position.map_err(|_| Failure::invalid("`order` is below 2^63"))?;
    let file = context.store.blobs().put(bytes).await?;
    let ((stamp, size), resource_count) =
        tokio::try_join!(stamp_of(context, &file), count_resources(context, file.id()))?;
    if !stamp.md5.eq_ignore_ascii_case(&original.md5) {
        return Err(Failure::invalid("the uploaded state does not have that `md5`; send it again"));
    }
    let mut change = Change::begin_as(context, principal, Action::Migrate, workspace).await?;
    if change.workspace.arriving_from().is_none() {
        return Err(Failure::conflict(format!(
            "{} awaits no cut-over, so a copied state could replace a newer one",
            change.workspace.name
        )));
    }
    let copied_from = Some(shortened(&original.id));
    let known = queries::state_versions_with_md5(&mut change.db, workspace, &stamp.md5).await?;
    if known.iter().any(|version| version.copied_from == copied_from) {
        return Ok(());
    }
    let version = StateVersion {
        id: StateVersionId::random(),
        workspace: workspace.clone(),
        position,
        created_at: original.created_at,
        created_by: principal.into(),
        status: StateStatus::Finalized,
        serial: stamp.serial,
        md5: stamp.md5,
        lineage: Some(stamp.lineage),
        size: Some(size),
        resource_count,
        job: None,
        run: None,
        engine: None,
        intermediate: false,
        force: true,
        blob: Some(change.db.adopt(file)),
        set_aside_because: None,
        copied_from,
    };
    let is_newest = match &change.workspace.current_state {
        Some(current) => change.db.state_version(current).await?.position < position,
        None => true,
    };
    if is_newest {
        change.workspace.current_state = Some(version.id.clone());
        change.workspace.resource_count = resource_count;
    }
    change.db.save_state_version(&version).await?;
    let details = json!({"serial": version.serial, "original": version.copied_from});
    change.audit(principal, "state-version.copy", &version.id, details).await?;
    change.commit().await.map(drop)
}
