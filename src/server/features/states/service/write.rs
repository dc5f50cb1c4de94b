//! Writes state. A version is first announced; its upload then becomes current or is set aside.

use std::time::Duration;

use bytes::Bytes;
use futures_util::Stream;
use serde_json::json;

use super::counts::count_resources;
use crate::protocol::{BadState, EngineKind, STATE_SET_ASIDE, StateStamp, WorkspaceId};
use crate::server::authz::{Action, Principal, authorize};
use crate::server::base::{AuditEntry, Context, Failure, NewBlob, Result, StateVersionId};
use crate::server::change::Change;
use crate::server::features::states::queries;
use crate::server::model::{Lock, StateStatus, StateVersion};

/// How long after its upload URL has expired a version without a file is forgotten.
const FORGET_AFTER: Duration = Duration::from_secs(60 * 60);

pub struct Announcement {
    pub serial: u64,
    pub md5: String,
    pub lineage: Option<String>,
    pub intermediate: bool,
    pub force: bool,
    /// The stock CLI that writes it, if one does.
    pub cli: Option<EngineKind>,
}

/// Creates a pending version, or returns the known one if the announcement is a repeat.
pub async fn announce_state(
    context: &Context,
    principal: &Principal,
    workspace: &WorkspaceId,
    new: Announcement,
) -> Result<StateVersion> {
    let mut change = Change::begin(context, workspace).await?;
    authorize(principal, Action::WriteState, &change.workspace)?;
    let writer = principal.job();
    let job = writer.map(|job| job.id.clone());
    if job.is_none() {
        if change.workspace.settings.execution.own_backend {
            return Err(Failure::invalid(
                "the workspace keeps its own backend, so no run would read this state; write \
                 it there, or turn `own-backend` off first",
            ));
        }
        change.require_free_for(principal).await?;
    }
    let force = new.force && job.is_none();
    let is_repeat = |known: &StateVersion| {
        let lineage_agrees = new.lineage.is_none() || known.lineage == new.lineage;
        let is_current = change.workspace.current_state.as_ref() == Some(&known.id);
        // A person may push again what was once refused, or once current; a job only repeats itself.
        let is_own = known.job == job
            && (job.is_some()
                || (known.status == StateStatus::Pending
                    && known.force == force
                    && principal.is(&known.created_by)));
        known.serial == new.serial && lineage_agrees && (is_current || is_own)
    };
    let known = queries::state_versions_with_md5(&mut change.db, workspace, &new.md5).await?;
    if let Some(known) = known.into_iter().find(is_repeat) {
        if known.status != StateStatus::Pending {
            return Ok(known);
        }
        let renewed = StateVersion { created_at: change.now, position: change.position(), ..known };
        change.db.save_state_version(&renewed).await?;
        return change.commit().await.map(|_| renewed);
    }
    let version = StateVersion {
        id: StateVersionId::random(),
        workspace: workspace.clone(),
        position: change.position(),
        created_at: change.now,
        created_by: principal.into(),
        status: StateStatus::Pending,
        serial: new.serial,
        md5: new.md5,
        lineage: new.lineage,
        size: None,
        resource_count: None,
        job,
        run: writer.map(|job| job.run.clone()),
        engine: new.cli,
        intermediate: new.intermediate,
        force,
        blob: None,
        set_aside_because: None,
        copied_from: None,
    };
    let abandoned = change.now - context.settings.deadlines.url_lifetime - FORGET_AFTER;
    queries::prune_state_versions(&mut change.db, workspace, abandoned).await?;
    change.db.save_state_version(&version).await?;
    change.commit().await.map(|_| version)
}

/// Makes the uploaded file the current state, sets it aside, or refuses it as not what was announced.
pub async fn deliver_state(
    context: &Context,
    announced: &StateVersion,
    bytes: impl Stream<Item = Result<Bytes>>,
) -> Result<StateVersion> {
    let file = context.store.blobs().put(bytes).await?;
    let ((stamp, size), resource_count) =
        tokio::try_join!(stamp_of(context, &file), count_resources(context, file.id()))?;
    check_against(announced, &stamp)?;
    let mut change = Change::begin(context, &announced.workspace).await?;
    let mut version = change.db.state_version(&announced.id).await?;
    let advice = match version.job {
        Some(_) => format!("`{}` offers it", change.workspace.recover_command()),
        None => {
            format!("`outrider state pull {} {}` prints it", change.workspace.as_flag(), version.id)
        }
    };
    if version.status == StateStatus::Pending {
        version.lineage = Some(stamp.lineage);
        (version.size, version.resource_count) = (Some(size), resource_count);
        accept_or_set_aside(&mut change, &mut version, file).await?;
        if !version.intermediate || version.job.is_none() {
            let StateVersion { serial, status, force, .. } = version;
            let details = json!({"serial": serial, "status": status, "force": force});
            let entry = AuditEntry::new("state-version.create", &version.id, details);
            let entry = entry.in_workspace(&change.workspace.name);
            change.db.audit(version.created_by.clone(), entry).await?;
        }
        change.commit().await?;
    }
    match &version.set_aside_because {
        None => Ok(version),
        Some(reason) => Err(Failure {
            code: Some(STATE_SET_ASIDE),
            ..Failure::conflict(format!(
                "the state was not made current, because {reason}. It is kept as {}, and {advice}",
                version.id
            ))
        }),
    }
}

/// Whether the announcement alone shows that the version cannot follow the current one.
pub async fn will_be_set_aside(context: &Context, announced: &StateVersion) -> Result<bool> {
    let mut db = context.store.read();
    let Some(current) = db.workspace(&announced.workspace).await?.current_state else {
        return Ok(false);
    };
    Ok(break_in_history(announced, &db.state_version(&current).await?).is_some())
}

/// Returns the serial, lineage and MD5 of an uploaded state, and its size.
pub async fn stamp_of(context: &Context, file: &NewBlob) -> Result<(StateStamp, u64)> {
    let file = context.store.blobs().get(file.id()).await?;
    let size = file.size;
    match file.parse(StateStamp::read).await? {
        Ok(stamp) => Ok((stamp, size)),
        Err(BadState::Unreadable(error)) => Err(Failure::storage(error)),
        Err(malformed) => Err(Failure::invalid(format!("the upload is {malformed}"))),
    }
}

fn check_against(announced: &StateVersion, file: &StateStamp) -> Result<()> {
    let differing = if file.md5 != announced.md5 {
        "md5"
    } else if file.serial != announced.serial {
        "serial"
    } else if announced.lineage.as_ref().is_some_and(|lineage| *lineage != file.lineage) {
        "lineage"
    } else {
        return Ok(());
    };
    let detail = format!("the uploaded state's `{differing}` is not the one that was announced");
    Err(Failure::invalid(format!("{detail}; create the state version again")))
}

/// Says why the lineage or the serial of `new` does not follow `current`, if it does not.
fn break_in_history(new: &StateVersion, current: &StateVersion) -> Option<String> {
    let (serial, current_serial) = (new.serial, current.serial);
    if new.force || new.md5 == current.md5 {
        None
    } else if new.lineage != current.lineage {
        Some("its lineage is not that of the current state".to_owned())
    } else if serial <= current_serial {
        Some(format!("its serial, {serial}, is not above the current one, {current_serial}"))
    } else {
        None
    }
}

/// Makes `version` the workspace's current state, or sets it aside if there is an objection.
pub async fn accept_or_set_aside(
    change: &mut Change<'_>,
    version: &mut StateVersion,
    file: NewBlob,
) -> Result<()> {
    let current = match &change.workspace.current_state {
        Some(id) => Some(change.db.state_version(id).await?),
        None => None,
    };
    let objection = objection(change, version, current.as_ref()).await?;
    version.position = change.position();
    if current.as_ref().is_some_and(|current| current.md5 == version.md5) {
        // Someone else has delivered the same file in the meantime.
        version.status = StateStatus::Replaced;
        return change.db.save_state_version(version).await;
    }
    version.blob = Some(change.db.adopt(file));
    version.set_aside_because = objection;
    if let Some(reason) = &version.set_aside_because {
        let line = format!("set {} aside: {reason}", version.id);
        let workspace = change.workspace.slug();
        change.db.after_commit(move || tracing::warn!(%workspace, "{line}"));
        version.status = StateStatus::SetAside;
        change.note_late_state(version).await?;
        return change.db.save_state_version(version).await;
    }
    let is_own_checkpoint = |current: &StateVersion| {
        current.intermediate && current.job.is_some() && current.job == version.job
    };
    if let Some(mut checkpoint) = current.filter(is_own_checkpoint) {
        (checkpoint.status, checkpoint.created_at) = (StateStatus::Replaced, change.now);
        change.db.release(checkpoint.blob.take());
        change.db.save_state_version(&checkpoint).await?;
    }
    version.status = StateStatus::Finalized;
    change.workspace.current_state = Some(version.id.clone());
    change.workspace.resource_count = version.resource_count;
    change.cover_journals(version.run.as_ref()).await?;
    change.db.save_state_version(version).await
}

/// Why `new` may not follow `current`, if it may not. `new` has the position of its announcement.
async fn objection(
    change: &mut Change<'_>,
    new: &StateVersion,
    current: Option<&StateVersion>,
) -> Result<Option<String>> {
    match (&new.job, &change.workspace.lock) {
        (Some(job), _) if !change.db.job(job).await?.is_leased() => {
            return Ok(Some("the lease of the job that wrote it is gone".to_owned()));
        }
        (None, Some(Lock::Run { run })) => {
            return Ok(Some(format!("{run} holds the workspace")));
        }
        // A later lock counts even if it is the same user's, since pipelines share a token.
        (None, Some(Lock::Person { holder, position, .. }))
            if holder.user != new.created_by.user || *position > new.position =>
        {
            let holder = &holder.name;
            return Ok(Some(format!("{holder} has locked the workspace since it was announced")));
        }
        (None, _) if change.workspace.settings.execution.own_backend => {
            return Ok(Some("the workspace now keeps its own backend".to_owned()));
        }
        _ => {}
    }
    let Some(current) = current else { return Ok(None) };
    // Neither `force` nor a higher serial was meant for a state that its writer never saw.
    let is_overtaken = new.job.is_none()
        && current.position > new.position
        && current.created_by.token != new.created_by.token;
    let writer = &current.created_by.name;
    let overtaken = || format!("{writer} has written a state since it was announced");
    Ok(break_in_history(new, current).or_else(|| is_overtaken.then(overtaken)))
}
