//! Lets a module follow a repository.

use crate::server::authz::Principal;
use crate::server::base::{Context, Db, Failure, Result};
use crate::server::features::git_hosts;
use crate::server::features::registry::records::TagSource;

const MAX_SETTING_BYTES: usize = 255;

/// Checks a source, and asks the host whether a new repository is there. Call it before the
/// transaction that follows it.
pub async fn examine(
    context: &Context,
    principal: &Principal,
    old: Option<&TagSource>,
    new: Option<&TagSource>,
) -> Result<()> {
    let Some(TagSource { repository, directory, prefix }) = new else { return Ok(()) };
    let is_plain = |text: &str| text.len() <= MAX_SETTING_BYTES && !text.contains(char::is_control);
    let is_odd = |part: &str| matches!(part, "" | "." | "..");
    if !is_plain(directory) || (!directory.is_empty() && directory.split('/').any(is_odd)) {
        return Err(Failure::invalid(format!(
            "`source-directory` is a path from the repository's root, such as modules/network, of \
             at most {MAX_SETTING_BYTES} bytes"
        )));
    }
    if !is_plain(prefix) {
        let detail = format!("`tag-prefix` is one line of at most {MAX_SETTING_BYTES} bytes");
        return Err(Failure::invalid(detail));
    }
    let old = old.map(|old| &old.repository);
    git_hosts::service::examine_link(context, principal, old, Some(repository)).await
}

/// Has the repositories looked at that a module begins or ceases to follow.
pub async fn follow(
    db: &mut Db,
    principal: &Principal,
    old: Option<&TagSource>,
    new: Option<&TagSource>,
) -> Result<()> {
    // Another directory or prefix shows other files of the repository, so it needs the right anew.
    if let Some(new) = new.filter(|_| old != new) {
        git_hosts::service::follow_link(db, principal, &new.repository).await?;
    }
    for source in old.into_iter().chain(new) {
        git_hosts::service::want_look(db, &source.repository.id()).await?;
    }
    Ok(())
}
