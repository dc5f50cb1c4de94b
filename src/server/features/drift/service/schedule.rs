//! Starts drift checks when they are due, a few at a time.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;

use super::checks::{begin_check, checkable};
use crate::server::authz::Principal;
use crate::server::base::{Context, ORGANIZATION, Result, Topic};
use crate::server::change::Change;
use crate::server::model::Workspace;

const RETRY_DELAY: Duration = Duration::from_secs(10);
/// Events drive the passes. This only bounds the harm of one that was lost, or of a clock that was set.
const LONGEST_SLEEP: Duration = Duration::from_secs(10 * 60);

/// When the workspace's next check is due, if one is to come.
pub fn next_check(workspace: &Workspace) -> Option<Timestamp> {
    let (settings, drift) = (&workspace.settings, &workspace.drift);
    let is_scheduled =
        settings.assessments_enabled && drift.under_way.is_none() && checkable(workspace).is_ok();
    let after_last = drift.checked_at.map(|time| time + settings.assessment_interval());
    is_scheduled.then(|| after_last.unwrap_or(workspace.created_at))
}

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
    let workspaces = context.store.read().workspaces(ORGANIZATION).await?;
    let mut busy = HashMap::<_, u32>::new();
    for workspace in workspaces.iter().filter(|workspace| workspace.drift.under_way.is_some()) {
        *busy.entry(&workspace.settings.execution.pool).or_default() += 1;
    }
    // Every replica goes through them in the same order, and so tries to start the same ones.
    let mut line: Vec<_> =
        workspaces.iter().filter_map(|each| Some((next_check(each)?, each))).collect();
    line.sort_by_key(|(due, workspace)| (*due, &workspace.id));
    let mut idle = LONGEST_SLEEP;
    for (due, workspace) in line {
        if let Ok(wait) = Duration::try_from(due.duration_since(Timestamp::now())) {
            return Ok(idle.min(wait));
        }
        let checks = busy.entry(&workspace.settings.execution.pool).or_default();
        if *checks >= context.settings.drift_checks {
            continue;
        }
        match start_if_due(context, workspace).await {
            Ok(()) => *checks += 1,
            Err(failure) => {
                tracing::warn!(workspace = %workspace.name, "cannot check for drift: {failure}");
                idle = RETRY_DELAY;
            }
        }
    }
    Ok(idle)
}

async fn start_if_due(context: &Context, workspace: &Workspace) -> Result<()> {
    let mut change = Change::begin(context, &workspace.id).await?;
    if next_check(&change.workspace).is_some_and(|due| due <= change.now) {
        begin_check(&mut change, &Principal::Server).await?;
        change.commit().await?;
    }
    Ok(())
}
