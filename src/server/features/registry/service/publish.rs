//! Creates modules, publishes their versions, and deletes both.

use bytes::Bytes;
use futures_util::Stream;
use jiff::Timestamp;
use serde_json::json;

use super::package::{self, Packed};
use super::sources;
use crate::server::authz::{Action, Principal, Resource, authorize};
use crate::server::base::{
    Actor, AuditEntry, Context, Db, Failure, FailureKind, ModuleId, ModuleVersionId, Result,
    shortened,
};
use crate::server::features::registry::queries;
use crate::server::features::registry::records::{Module, Package, TagSource, Version};

const MAX_MODULES: i64 = 10_000;
const MAX_VERSIONS: i64 = 5000;
/// The engines take no longer name in a source.
const MAX_NAME_CHARS: usize = 64;

async fn lock_registry(context: &Context) -> Result<Db> {
    let mut db = context.store.write().await?;
    db.exclusive("registry").await.map(|()| db)
}

async fn change_registry(context: &Context, principal: &Principal) -> Result<Db> {
    authorize(principal, Action::PublishModules, Resource::Site)?;
    lock_registry(context).await
}

/// Holds the names to what the engines take in a source.
fn check_names(name: &str, provider: &str) -> Result<()> {
    let fits = |text: &str| (1..=MAX_NAME_CHARS).contains(&text.len());
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
    if !fits(name) || !is_plain || name.trim_matches(['-', '_']) != name {
        return Err(Failure::invalid(format!(
            "a module's `name` has 1 to {MAX_NAME_CHARS} ASCII letters and digits, with `-` or `_` \
             only between them"
        )));
    }
    if !fits(provider) || !provider.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit()) {
        return Err(Failure::invalid(format!(
            "a module's `provider` has 1 to {MAX_NAME_CHARS} lower-case letters and digits, as in aws"
        )));
    }
    Ok(())
}

/// The semantic version in `text`, which may begin with `v`.
pub(super) fn semantic(text: &str) -> Option<String> {
    let version = text.strip_prefix('v').unwrap_or(text);
    (version.len() <= MAX_NAME_CHARS && semver::Version::parse(version).is_ok())
        .then(|| version.to_owned())
}

pub async fn create_module(
    context: &Context,
    principal: &Principal,
    name: String,
    provider: String,
    source: Option<TagSource>,
) -> Result<Module> {
    check_names(&name, &provider)?;
    sources::examine(context, principal, None, source.as_ref()).await?;
    let (id, created_at) = (ModuleId::random(), Timestamp::now());
    let module = Module { id, name, provider, created_at, source, withdrawn: Default::default() };
    let mut db = change_registry(context, principal).await?;
    if let Some(taken) = queries::module_at(&mut db, &module.address()).await? {
        let detail = format!("the name {} has already been taken", taken.title());
        return Err(Failure::invalid(detail));
    }
    if queries::count_modules(&mut db).await? >= MAX_MODULES {
        let detail = format!("there are {MAX_MODULES} modules, which is the limit; delete some");
        return Err(Failure::invalid(detail));
    }
    sources::follow(&mut db, principal, None, module.source.as_ref()).await?;
    queries::save_module(&mut db, &module).await?;
    let details = json!({"module": module.title(), "source": module.source});
    db.audit(principal, AuditEntry::new("registry-module.create", &module.id, details)).await?;
    db.commit().await.map(|()| module)
}

/// Makes a module follow a repository's tags, or none. Its versions stay.
pub async fn connect_module(
    context: &Context,
    principal: &Principal,
    seen: &Module,
    source: Option<TagSource>,
) -> Result<()> {
    sources::examine(context, principal, seen.source.as_ref(), source.as_ref()).await?;
    let mut db = change_registry(context, principal).await?;
    let old = queries::module(&mut db, &seen.id).await?;
    sources::follow(&mut db, principal, old.source.as_ref(), source.as_ref()).await?;
    // What was refused under the former settings gets another try.
    for version in queries::versions(&mut db, [&old.id].into_iter()).await? {
        if version.error.is_some() {
            queries::delete_version(&mut db, &version.id).await?;
        }
    }
    let details = json!({"module": old.title(), "source": source});
    db.audit(principal, AuditEntry::new("registry-module.update", &old.id, details)).await?;
    queries::save_module(&mut db, &Module { source, ..old }).await?;
    db.commit().await
}

/// Announces a version, in place of one with its number that was never published.
pub async fn create_version(
    context: &Context,
    principal: &Principal,
    module: &ModuleId,
    version: &str,
    commit: Option<String>,
) -> Result<Version> {
    let version = semantic(version).ok_or_else(|| {
        Failure::invalid(format!(
            "`version` is a semantic version such as 1.2.0 or 2.0.0-rc.1, of at most \
             {MAX_NAME_CHARS} characters"
        ))
    })?;
    if commit.as_ref().is_some_and(|it| it.len() > 64 || !it.bytes().all(|b| b.is_ascii_hexdigit()))
    {
        return Err(Failure::invalid("`commit-sha` has at most 64 hexadecimal digits"));
    }
    let new = Version {
        id: ModuleVersionId::random(),
        module: module.clone(),
        version,
        commit,
        created_at: Timestamp::now(),
        created_by: Actor::from(principal),
        package: None,
        error: None,
    };
    let mut db = change_registry(context, principal).await?;
    let module = queries::module(&mut db, module).await?;
    if let Some(old) = queries::version_numbered(&mut db, &module.id, new.number()).await? {
        if old.package.is_some() {
            return Err(Failure::invalid(format!(
                "the version {} of {} has already been taken, and never changes; publish a higher one",
                old.version,
                module.title()
            )));
        }
        queries::delete_version(&mut db, &old.id).await?;
    }
    if queries::count_versions(&mut db, &module.id).await? >= MAX_VERSIONS {
        let detail = format!("a module has at most {MAX_VERSIONS} versions; delete some");
        return Err(Failure::invalid(detail));
    }
    queries::save_version(&mut db, &new, None).await?;
    db.commit().await.map(|()| new)
}

/// Publishes an announced version with the files in a tar.gz. Sending the same files again changes
/// nothing.
pub async fn upload_version(
    context: &Context,
    id: &ModuleVersionId,
    archive: impl Stream<Item = Result<Bytes>>,
) -> Result<()> {
    queries::version(&mut context.store.read(), id).await?;
    let published = match package::repack(context, archive).await {
        Ok(packed) => publish(context, id, packed).await,
        Err(failure) => Err(failure),
    };
    use FailureKind::{Conflict, Invalid, TooLarge};
    match published {
        Err(failure) if matches!(failure.kind, Conflict | Invalid | TooLarge) => {
            note_refusal(context, id, &failure.detail).await.and(Err(failure))
        }
        other => other,
    }
}

async fn publish(context: &Context, id: &ModuleVersionId, packed: Packed) -> Result<()> {
    let Packed { archive, digest, manual } = packed;
    let mut db = lock_registry(context).await?;
    let mut version = queries::version(&mut db, id).await?;
    let module = queries::module(&mut db, &version.module).await?;
    let first =
        queries::settle_digest(&mut db, &module.address(), version.number(), &digest).await?;
    if first != digest {
        return Err(Failure::conflict(format!(
            "{} {} was once published with other files, and a version never changes; publish a \
             higher one",
            module.title(),
            version.version
        )));
    }
    if version.package.is_some() {
        return Ok(());
    }
    let details = json!({"module": module.title(), "version": version.version, "digest": digest});
    let (archive, published_at) = (db.adopt(archive), Timestamp::now());
    (version.package, version.error) = (Some(Package { archive, digest, published_at }), None);
    queries::save_version(&mut db, &version, Some(&manual)).await?;
    let entry = AuditEntry::new("registry-module-version.publish", id, details);
    db.audit(version.created_by, entry).await?;
    db.commit().await
}

/// Some clients show only the status of a refused upload, so the version keeps the reason.
async fn note_refusal(context: &Context, id: &ModuleVersionId, reason: &str) -> Result<()> {
    let mut db = lock_registry(context).await?;
    let version = queries::version(&mut db, id).await?;
    if version.package.is_none() {
        let version = Version { error: Some(shortened(reason)), ..version };
        queries::save_version(&mut db, &version, None).await?;
    }
    db.commit().await
}

pub async fn delete_version(
    context: &Context,
    principal: &Principal,
    id: &ModuleVersionId,
) -> Result<()> {
    let mut db = change_registry(context, principal).await?;
    let version = queries::version(&mut db, id).await?;
    let mut module = queries::module(&mut db, &version.module).await?;
    queries::delete_version(&mut db, id).await?;
    if version.package.is_some() {
        module.withdrawn.insert(version.number().to_owned());
        queries::save_module(&mut db, &module).await?;
    }
    db.release(version.package.map(|package| package.archive));
    let details = json!({"module": module.title(), "version": version.version});
    db.audit(principal, AuditEntry::new("registry-module-version.delete", id, details)).await?;
    db.commit().await
}

pub async fn delete_modules(
    context: &Context,
    principal: &Principal,
    modules: &[Module],
) -> Result<()> {
    let mut db = change_registry(context, principal).await?;
    for module in modules {
        let versions = queries::versions(&mut db, [&module.id].into_iter()).await?;
        db.release(versions.into_iter().filter_map(|version| Some(version.package?.archive)));
        queries::delete_module(&mut db, &module.id).await?;
        sources::follow(&mut db, principal, module.source.as_ref(), None).await?;
        let details = json!({"module": module.title()});
        db.audit(principal, AuditEntry::new("registry-module.delete", &module.id, details)).await?;
    }
    db.commit().await
}
