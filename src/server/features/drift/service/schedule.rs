//! Starts drift checks when they are due, a few at a time.

use std::collections::HashSet;
use std::time::Duration;

use jiff::Timestamp;

use super::checks::begin_check;
use crate::server::authz::Principal;
use crate::server::base::{Context, PoolId, Result, Topic};
use crate::server::change::Change;
use crate::server::features::drift::queries;
use crate::server::features::pools;
use crate::server::model::Workspace;

const RETRY_DELAY: Duration = Duration::from_secs(10);
/// Events wake the scheduler. This limit only covers a lost event, or a clock that was set.
const LONGEST_SLEEP: Duration = Duration::from_secs(10 * 60);

pub async fn schedule_checks(context: &Context) {
    let mut news = context.store.notifier().subscribe(Topic::Schedule);
    loop {
        news.mark_unchanged();
        let idle = start_due_checks(context).await.unwrap_or(RETRY_DELAY);
        tokio::select! {
            Ok(()) = news.changed() => {}
            () = tokio::time::sleep(idle) => {}
        }
    }
}

/// Returns how long there will be nothing to do.
async fn start_due_checks(context: &Context) -> Result<Duration> {
    let mut idle = LONGEST_SLEEP;
    for pool in pools::service::list_pools(context).await? {
        idle = idle.min(start_due_checks_in(context, &pool.id).await?);
    }
    Ok(idle)
}

/// Checks the workspaces at the head of the pool's queue. Those that are being checked stay at its
/// head, so every replica tries to start the same ones and the pool's limit holds.
async fn start_due_checks_in(context: &Context, pool: &PoolId) -> Result<Duration> {
    let (mut idle, mut failed) = (LONGEST_SLEEP, HashSet::new());
    loop {
        let failed_before = failed.len();
        let limit = context.settings.drift_checks as usize + failed_before;
        for workspace in queries::check_queue(&mut context.store.read(), pool, limit).await? {
            let Some(due) = workspace.next_check() else { continue };
            if let Ok(wait) = Duration::try_from(due.duration_since(Timestamp::now())) {
                idle = idle.min(wait);
            } else if !failed.contains(&workspace.id)
                && let Err(failure) = start_if_due(context, &workspace).await
            {
                tracing::warn!(workspace = %workspace.name, "cannot check for drift: {failure}");
                idle = idle.min(RETRY_DELAY);
                failed.insert(workspace.id);
            }
        }
        // A check that could not start leaves its place to the next in the queue.
        if failed.len() == failed_before {
            return Ok(idle);
        }
    }
}

async fn start_if_due(context: &Context, workspace: &Workspace) -> Result<()> {
    let mut change = Change::begin(context, &workspace.id).await?;
    if change.workspace.next_check().is_some_and(|due| due <= change.now) {
        begin_check(&mut change, &Principal::Server).await?;
        change.commit().await?;
    }
    Ok(())
}
