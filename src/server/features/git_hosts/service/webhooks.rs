//! Registers and removes a repository's webhook on its host.

use super::hosts::writer;
use crate::server::base::{Context, Result};
use crate::server::features::git_hosts::records::{Connection, Kind, Repository};

/// Leaves exactly one webhook, which leads to `address`, or else none. Returns its id.
///
/// One whose id was never recorded is replaced, since nobody can read which secret it has.
pub async fn set_webhook(
    context: &Context,
    connection: &Connection,
    repository: &Repository,
    address: Option<&str>,
) -> Result<Option<u64>> {
    if connection.kind() == Kind::Plain {
        return Ok(None);
    }
    let host = writer(context, connection, &repository.identifier).await?;
    let path = format!("/hooks/git/{}", repository.id);
    let wanted = address.map(|address| format!("{address}{path}"));
    let mut kept = None;
    for hook in host.webhooks().await?.into_iter().filter(|hook| hook.url.ends_with(&path)) {
        if hook.is_active
            && Some(hook.id) == repository.webhook
            && Some(&hook.url) == wanted.as_ref()
        {
            kept = Some(hook.id);
        } else {
            host.remove_webhook(hook.id).await?;
        }
    }
    let (None, Some(url)) = (kept, wanted) else { return Ok(kept) };
    let secret = context.store.read().unseal(repository.id.as_str(), &repository.webhook_secret)?;
    host.add_webhook(&url, &secret).await.map(Some)
}

/// A host that is gone, or a token that has expired, must not keep anyone from disconnecting.
pub async fn remove_webhook(context: &Context, connection: &Connection, repository: &Repository) {
    if repository.webhook.is_none() && connection.webhook_address().is_none() {
        return;
    }
    if let Err(failure) = set_webhook(context, connection, repository, None).await {
        let (connection, repository) = (&connection.name, &repository.identifier);
        tracing::warn!(connection, repository, "remove the webhook by hand: {failure}");
    }
}
