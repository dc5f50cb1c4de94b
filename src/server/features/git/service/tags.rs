//! Publishes a repository's tags as versions of the modules that follow it.

use futures_util::{TryStreamExt, stream};

use super::look::{Look, or_refusal};
use super::mirror::Archive;
use crate::server::base::{Failure, Result};
use crate::server::features::registry::service::NewTag;
use crate::server::features::{git_hosts, registry};

/// The rest are left to the next look, so that a long history holds up no pull request.
const MAX_TAGS_AT_ONCE: usize = 25;

/// A failure of one tag holds up no other. The first is returned at the end.
pub async fn publish(look: &Look<'_>) -> Result<()> {
    let (context, repository) = (look.context, &look.repository.id);
    let entries = registry::service::modules_of_repository(context, repository).await?;
    if entries.is_empty() {
        return Ok(());
    }
    let tags = look.mirror.tags(&look.remote).await?;
    let mut new = Vec::new();
    for entry in &entries {
        new.extend(registry::service::new_tags(entry, &tags).into_iter().map(|tag| (entry, tag)));
    }
    let (has_more, mut outcome) = (new.len() > MAX_TAGS_AT_ONCE, Ok(()));
    for (entry, tag) in new.into_iter().take(MAX_TAGS_AT_ONCE) {
        let directory = entry.module.source.as_ref().map_or("", |source| &source.directory);
        let published = async {
            let archive = or_refusal(pack(look, &tag, directory).await)?.map_err(Failure::invalid);
            let bytes = stream::once(async { archive?.bytes().await }).try_flatten();
            registry::service::publish_tag(context, &entry.module, tag, bytes).await
        };
        outcome = outcome.and(published.await);
    }
    if has_more && outcome.is_ok() {
        let mut db = context.store.write().await?;
        git_hosts::service::want_look(&mut db, repository).await?;
        db.commit().await?;
    }
    outcome
}

async fn pack(look: &Look<'_>, tag: &NewTag, directory: &str) -> Result<Archive> {
    let commit = tag.commit.parse()?;
    look.mirror.obtain(&look.remote, &commit, &format!("refs/tags/{}", tag.name)).await?;
    let tree = look.mirror.directory(&commit, directory).await?.ok_or_else(|| {
        Failure::invalid(format!("the tag {} has no directory `{directory}`", tag.name))
    })?;
    look.mirror.pack(&look.remote, &tree, false).await
}
