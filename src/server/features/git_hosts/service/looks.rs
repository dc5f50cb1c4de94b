//! Has each repository looked at after a hint, and now and then without one.

use std::time::Duration;

use jiff::Timestamp;

use super::hosts::host;
use super::turns::{take_turns, time_since};
use super::webhooks::{remove_webhook, set_webhook};
use crate::server::base::{Context, RepositoryId, Result, shortened};
use crate::server::features::git_hosts::queries::{connections, repositories};
use crate::server::features::git_hosts::records::{Chore, Connection, Repository};

const POLL_WITH_WEBHOOK: Duration = Duration::from_secs(5 * 60);
const POLL_WITHOUT_WEBHOOK: Duration = Duration::from_secs(60);
const CHECK_INTERVAL: Duration = Duration::from_secs(15 * 60);
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);

/// Calls `look` for each repository that is due, until it is dropped. No two calls for one repository
/// overlap, on any replicas. A failure is shown as the repository's problem, and tried again.
pub async fn look_forever<F>(context: &Context, look: fn(Context, Repository) -> F)
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    take_turns(context, Chore::Look, |id| attend(context.clone(), id, look)).await
}

async fn attend<F: Future<Output = Result<()>>>(
    context: Context,
    id: RepositoryId,
    look: fn(Context, Repository) -> F,
) -> Result<Duration> {
    let mut db = context.store.read();
    let Some(mut repository) = repositories::find(&mut db, &id).await? else {
        return Ok(Duration::ZERO);
    };
    let connection = connections::get(&mut db, &repository.connection).await?;
    if !repositories::is_followed(&mut db, &id).await? {
        return release(&context, &connection, repository).await.map(|()| Duration::ZERO);
    }
    let looked = async {
        check_if_due(&context, &connection, &mut repository).await?;
        look(context.clone(), repository.clone()).await
    };
    let problem = looked.await.err().map(|failure| shortened(&failure.detail));
    let usual = if repository.webhook.is_some() { POLL_WITH_WEBHOOK } else { POLL_WITHOUT_WEBHOOK };
    let interval = connection.poll_interval.unwrap_or(usual);
    let since = repository.problem.as_ref().map_or_else(Timestamp::now, |(_, since)| *since);
    if let (Some(problem), None) = (&problem, &repository.problem) {
        let (connection, repository) = (&connection.name, &repository.identifier);
        tracing::warn!(connection, repository, "cannot follow a repository: {problem}");
    }
    // Pausing for as long as it has been failing doubles the pause each time.
    let pause = problem.as_ref().map_or(interval, |_| time_since(since).max(SHORTEST_PAUSE));
    let problem = problem.map(|problem| (problem, since));
    if problem != repository.problem {
        save(&context, &Repository { problem, ..repository }).await?;
    }
    Ok(pause.min(interval))
}

/// Reads the facts afresh, and puts the webhook back if somebody has removed it.
async fn check_if_due(
    context: &Context,
    connection: &Connection,
    repository: &mut Repository,
) -> Result<()> {
    let lasts =
        repository.webhook_problem.as_ref().map_or(CHECK_INTERVAL, |_| POLL_WITHOUT_WEBHOOK);
    let is_fresh = |time: Timestamp| time > connection.updated_at && time_since(time) < lasts;
    if repository.checked_at.is_some_and(is_fresh) {
        return Ok(());
    }
    // The time is that of the start, so that a change of the connection meanwhile is seen as later.
    let now = Timestamp::now();
    repository.facts = host(context, connection, &repository.identifier).await?.facts().await?;
    let address = connection.webhook_address();
    let set = match (address, repository.webhook) {
        (None, None) => Ok(None),
        _ => set_webhook(context, connection, repository, address).await,
    };
    repository.webhook_problem = set.as_ref().err().map(|failure| failure.detail.clone());
    repository.webhook = set.unwrap_or(repository.webhook);
    repository.checked_at = Some(now);
    save(context, repository).await
}

async fn save(context: &Context, repository: &Repository) -> Result<()> {
    let mut db = context.store.write().await?;
    repositories::update(&mut db, repository).await?;
    db.commit().await
}

/// Forgets a repository that no workspace follows, unless one begins to meanwhile.
async fn release(context: &Context, connection: &Connection, repository: Repository) -> Result<()> {
    let repository = Repository { checked_at: None, ..repository };
    save(context, &repository).await?;
    remove_webhook(context, connection, &repository).await;
    let mut db = context.store.write().await?;
    repositories::hold(&mut db, &repository.id).await?;
    if !repositories::is_followed(&mut db, &repository.id).await? {
        repositories::delete(&mut db, &repository.id).await?;
    }
    db.commit().await
}
