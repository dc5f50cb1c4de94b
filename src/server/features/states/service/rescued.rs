//! Keeps a state that an apply left on its node. Such a state never becomes current by itself.

use bytes::Bytes;
use futures_util::Stream;
use serde_json::{Value, json};

use super::recovered::newest_set_aside;
use super::write::stamp_of;
use crate::server::base::{Actor, AuditEntry, Context, Failure, Result, StateVersionId};
use crate::server::change::Change;
use crate::server::features::states::queries;
use crate::server::model::{JobRecord, StateStatus, StateVersion};

/// An apply leaves at most one state in each of its node's few rescue directories.
const MAX_RESCUED_STATES: usize = 10;
const REASON: &str = "it was rescued from a node after its apply had ended";

/// Sets the state that `job` wrote aside, unless the workspace has the same file already. `agent`
/// tells the audit trail who brought it.
pub async fn keep_rescued_state(
    context: &Context,
    job: &JobRecord,
    actor: Actor,
    agent: Value,
    bytes: impl Stream<Item = Result<Bytes>>,
) -> Result<()> {
    let file = context.store.blobs().put(bytes).await?;
    let (stamp, size) = stamp_of(context, &file).await?;
    let mut change = Change::begin(context, &job.workspace).await?;
    let same = queries::state_versions_with_md5(&mut change.db, &job.workspace, &stamp.md5).await?;
    if same.iter().any(|version| version.blob.is_some()) {
        return Ok(());
    }
    let mut earlier = newest_set_aside(&mut change.db, &job.workspace).await?;
    earlier.retain(|it| {
        it.job.as_ref() == Some(&job.id) && it.set_aside_because.as_deref() == Some(REASON)
    });
    if earlier.len() >= MAX_RESCUED_STATES {
        return Err(Failure::conflict(format!(
            "{} has {MAX_RESCUED_STATES} rescued states, which is the limit; offer this one with \
             `outrider recover --state-from`",
            job.run
        )));
    }
    let version = StateVersion {
        id: StateVersionId::random(),
        workspace: job.workspace.clone(),
        position: change.position(),
        created_at: change.now,
        created_by: actor.clone(),
        status: StateStatus::SetAside,
        serial: stamp.serial,
        md5: stamp.md5,
        lineage: Some(stamp.lineage),
        size: Some(size),
        resource_count: None,
        job: Some(job.id.clone()),
        run: Some(job.run.clone()),
        engine: None,
        intermediate: false,
        force: false,
        blob: Some(change.db.adopt(file)),
        set_aside_because: Some(REASON.to_owned()),
        copied_from: None,
    };
    change.db.save_state_version(&version).await?;
    change.note_late_state(&version).await?;
    let details = json!({"run": job.run, "serial": version.serial, "agent": agent});
    let entry = AuditEntry::new("state-version.rescue", &version.id, details);
    change.db.audit(actor, entry.in_workspace(&change.workspace.name)).await?;
    let (id, run, workspace) = (version.id, job.run.clone(), change.workspace.slug());
    change.db.after_commit(move || {
        tracing::warn!(%run, %workspace, "set {id} aside: it was rescued from a node");
    });
    change.commit().await.map(drop)
}
