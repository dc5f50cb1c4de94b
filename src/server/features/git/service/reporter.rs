//! The task that acts on an update's news: it has finished plans compared, and then puts the
//! statuses and the comment in the outbox.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use tokio::time::Instant;

use super::report::{Line, Messages, compose};
use super::review;
use crate::server::base::{Context, Result, Topic, UpdateId};
use crate::server::features::git::queries;
use crate::server::features::git::records::Update;
use crate::server::features::git_hosts;

/// A replica has an update's news for this long. After that any replica may take it.
const CLAIM: Duration = Duration::from_secs(15);
const MAX_AT_ONCE: usize = 4;
const LONGEST_REST: Duration = Duration::from_secs(2);
/// Events wake the task. This limit only covers a lost event.
const LONGEST_SLEEP: Duration = Duration::from_secs(10 * 60);

pub async fn report_news(context: &Context) {
    let mut wake_ups = context.store.notifier().subscribe(Topic::GitNews);
    loop {
        wake_ups.mark_unchanged();
        let start = Instant::now();
        let idle = report_all(context).await.unwrap_or(CLAIM);
        // With hundreds of runs there is always news, and the database has other work too.
        tokio::time::sleep(start.elapsed().min(LONGEST_REST)).await;
        tokio::select! {
            Ok(()) = wake_ups.changed() => {}
            () = tokio::time::sleep(idle) => {}
        }
    }
}

/// Returns how long there will be nothing to do.
async fn report_all(context: &Context) -> Result<Duration> {
    let all = queries::updates_with_news(&mut context.store.read()).await?;
    // News that is claimed, or fails here, is looked at again soon.
    let idle = if all.is_empty() { LONGEST_SLEEP } else { Duration::from_secs(1) };
    let lapsed = (Timestamp::now() - CLAIM).as_microsecond();
    let unclaimed = Vec::from_iter(all.into_iter().filter(|(_, claim)| *claim <= lapsed));
    let each = |(update, _): (UpdateId, i64)| async move {
        if let Err(failure) = report(context, &update).await {
            tracing::warn!(%update, "cannot report to the Git host now: {failure}");
        }
    };
    stream::iter(unclaimed).for_each_concurrent(MAX_AT_ONCE, each).await;
    Ok(idle)
}

async fn report(context: &Context, id: &UpdateId) -> Result<()> {
    let now = Timestamp::now();
    let (claim, lapsed) = (now.as_microsecond(), (now - CLAIM).as_microsecond());
    let mut db = context.store.write().await?;
    if !queries::claim_news(&mut db, id, claim, lapsed).await? {
        return Ok(());
    }
    db.commit().await?;
    let update = queries::update(&mut context.store.read(), id).await?;
    let messages = match &update {
        Some(update) => compose(context, update, &lines(context, update).await?).await?,
        None => Messages::default(),
    };
    let mut db = context.store.write().await?;
    // An update that has changed meanwhile has more news.
    if queries::delete_news(&mut db, id, claim).await?
        && queries::update(&mut db, id).await? == update
        && let Some(Update { repository, .. }) = &update
    {
        for status in messages.statuses {
            git_hosts::service::queue_status(&mut db, repository, status).await?;
        }
        if let Some((number, report)) = &messages.comment {
            git_hosts::service::queue_comment(&mut db, repository, *number, report).await?;
        }
    }
    db.commit().await
}

async fn lines(context: &Context, update: &Update) -> Result<Vec<Line>> {
    let (mut db, mut lines) = (context.store.read(), Vec::new());
    for (plan, workspace) in queries::plans(&mut db, &update.id).await? {
        let mut run = match plan.run() {
            Some(id) => Some(db.run(id).await?),
            None => None,
        };
        if let Some(run) = run.as_mut().filter(|run| review::is_due(run)) {
            *run = review::review(context, update, run).await?;
        }
        lines.push(Line { plan, workspace, run });
    }
    Ok(lines)
}
