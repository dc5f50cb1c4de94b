//! A set's versions. An upload becomes the current one only if all of it can be evaluated.

use jiff::Timestamp;
use serde_json::json;

use super::sets::{edit_sets, lock_sets};
use crate::archive::{self, Links};
use crate::policy;
use crate::problem::Problem;
use crate::protocol::PolicyFiles;
use crate::server::authz::Principal;
use crate::server::base::{Actor, AuditEntry, Context, Failure, PolicyVersionId, Result, to_body};
use crate::server::features::policies::queries;
use crate::server::features::policies::records::{PolicySetId, Version, VersionStatus};

/// How many of its newest versions a set keeps, besides the current one.
const KEPT_VERSIONS: usize = 50;

pub async fn get_version(context: &Context, id: &PolicyVersionId) -> Result<Version> {
    queries::version(&mut context.store.read(), id).await
}

pub async fn list_versions(context: &Context, set: &PolicySetId) -> Result<Vec<Version>> {
    let mut db = context.store.read();
    queries::set(&mut db, set).await?;
    queries::versions(&mut db, set).await
}

pub async fn create_version(
    context: &Context,
    principal: &Principal,
    set: &PolicySetId,
) -> Result<Version> {
    let mut db = edit_sets(context, principal).await?;
    let set = queries::set(&mut db, set).await?;
    let earlier = queries::versions(&mut db, &set.id).await?;
    let version = Version {
        id: PolicyVersionId::random(),
        set: set.id.clone(),
        number: earlier.first().map_or(1, |newest| newest.number + 1),
        created_at: Timestamp::now(),
        created_by: Actor::from(principal).name,
        status: VersionStatus::Pending,
        error: None,
        policy_count: 0,
        bytes: 0,
    };
    for old in earlier.iter().skip(KEPT_VERSIONS - 1) {
        if set.current.as_ref().is_none_or(|current| current.id != old.id) {
            queries::delete_version(&mut db, &old.id).await?;
        }
    }
    queries::save_version(&mut db, &version, None).await?;
    let details = json!({"name": set.name, "version": version.number});
    db.audit(principal, AuditEntry::new("policy-set.create-version", &set.id, details)).await?;
    db.commit().await.map(|()| version)
}

/// Takes a version's archive. A refusal is also kept as the version's error.
pub async fn upload_version(
    context: &Context,
    id: &PolicyVersionId,
    archive: Vec<u8>,
) -> Result<()> {
    let checked = check_archive(context, archive).await;
    let mut db = lock_sets(context).await?;
    let mut version = queries::version(&mut db, id).await?;
    if version.status == VersionStatus::Ready {
        let stored = queries::files(&mut db, id).await?;
        let is_repeat = checked.is_ok_and(|(files, _)| files == stored);
        let other = || Failure::conflict("this version already has its files; create another");
        return is_repeat.then_some(()).ok_or_else(other);
    }
    let (files, policy_count) = match checked {
        Ok((files, count)) => (to_body(&files)?, count),
        Err(problem) => {
            (version.status, version.error) = (VersionStatus::Errored, Some(problem.to_string()));
            queries::save_version(&mut db, &version, None).await?;
            db.commit().await?;
            return Err(Failure::invalid(problem.within("the policy set is refused").to_string()));
        }
    };
    let (status, bytes) = (VersionStatus::Ready, files.len());
    let version = Version { status, error: None, policy_count, bytes, ..version };
    queries::save_version(&mut db, &version, Some(files)).await?;
    let mut set = queries::set(&mut db, &version.set).await?;
    let details = json!({"name": set.name, "version": version.number, "policies": policy_count});
    let uploader = Actor { name: version.created_by.clone(), ..Actor::default() };
    db.audit(uploader, AuditEntry::new("policy-set.upload", &set.id, details)).await?;
    if set.current.as_ref().is_none_or(|current| current.number < version.number) {
        set.current = Some(version);
        queries::save_set(&mut db, &set).await?;
    }
    db.commit().await
}

/// Returns the set's files, and the number of its policies.
async fn check_archive(
    context: &Context,
    archive: Vec<u8>,
) -> Result<(PolicyFiles, usize), Problem> {
    let scratch = context.scratch.clone();
    let files = tokio::task::spawn_blocking(move || {
        fs_err::create_dir_all(&scratch)?;
        let folder = tempfile::tempdir_in(scratch)?;
        archive::unpack(&archive[..], folder.path(), Links::InsideOnly)?;
        policy::read_files(folder.path())
    });
    let files = files.await??;
    policy::check(&files).await.map(|count| (files, count))
}
