//! Modules whose versions are a repository's tags. The feature `git` fetches those and hands them in.

use std::collections::BTreeMap;

use bytes::Bytes;
use futures_util::Stream;

use super::publish::{create_version, semantic, upload_version};
use super::read::{Entry, entries};
use crate::server::authz::Principal;
use crate::server::base::{Context, RepositoryId, Result};
use crate::server::features::registry::queries;
use crate::server::features::registry::records::{Module, number_of};

/// A tag that names a version which has yet to be published.
pub struct NewTag {
    pub name: String,
    pub commit: String,
    version: String,
}

pub async fn modules_of_repository(context: &Context, id: &RepositoryId) -> Result<Vec<Entry>> {
    let db = &mut context.store.read();
    let modules = queries::modules_of_repository(db, id).await?;
    entries(db, modules).await
}

/// Picks from `tags`, which are commits by name, those to publish, the highest first. A tag that is
/// moved counts only if its version was refused.
pub fn new_tags(entry: &Entry, tags: &BTreeMap<String, String>) -> Vec<NewTag> {
    let Some(source) = &entry.module.source else { return Vec::new() };
    let mut by_number = BTreeMap::new();
    for (name, commit) in tags {
        if let Some(version) = name.strip_prefix(&source.prefix).and_then(semantic) {
            let tag = NewTag { name: name.clone(), commit: commit.clone(), version };
            by_number.insert(number_of(&tag.version).to_owned(), tag);
        }
    }
    by_number.retain(|number, _| !entry.module.withdrawn.contains(number));
    for version in &entry.versions {
        let is_refused =
            |tag: &NewTag| version.error.is_some() && version.commit.as_ref() == Some(&tag.commit);
        if version.package.is_some() || by_number.get(version.number()).is_some_and(is_refused) {
            by_number.remove(version.number());
        }
    }
    let mut new = Vec::from_iter(by_number.into_values());
    new.sort_by_cached_key(|tag| std::cmp::Reverse(semver::Version::parse(&tag.version).ok()));
    new
}

/// Publishes a tag's files, which come as a tar.gz. If they are refused, the version says why.
pub async fn publish_tag(
    context: &Context,
    module: &Module,
    tag: NewTag,
    archive: impl Stream<Item = Result<Bytes>>,
) -> Result<()> {
    let commit = Some(tag.commit);
    let version =
        create_version(context, &Principal::Server, &module.id, &tag.version, commit).await?;
    match upload_version(context, &version.id, archive).await {
        Err(failure) if failure.is_refusal() => Ok(()),
        other => other,
    }
}
