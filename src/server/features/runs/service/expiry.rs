//! Ends the wait of plans that nobody confirms.

use humantime::format_duration;
use jiff::Timestamp;

use crate::protocol::RunId;
use crate::server::base::{Context, Result};
use crate::server::change::Change;
use crate::server::features::runs::queries;
use crate::server::model::Event;

/// Frees the workspace from a plan whose CLI has gone. The plan can still be confirmed.
async fn release_abandoned_plan(context: &Context, id: &RunId) -> Result<()> {
    let (mut change, mut run) = Change::of_run(context, id).await?;
    if run.progress.give_way_at.is_none_or(|time| time > change.now) {
        return Ok(());
    }
    let confirm_by = run.progress.confirm_by;
    change.fire(&mut run, Event::Abandoned, None).await?;
    run.progress.confirm_by = confirm_by;
    change.db.save_run(&run).await?;
    change.commit().await.map(drop)
}

async fn expire_plan(context: &Context, id: &RunId) -> Result<()> {
    let (mut change, mut run) = Change::of_run(context, id).await?;
    if !run.life.is_parked() {
        return Ok(());
    }
    let timeout = format_duration(context.settings.deadlines.confirm_timeout);
    let lack = if run.life.is_held() { "it was not approved" } else { "nobody confirmed it" };
    let cause = format!("The plan expired: {lack} within {timeout}. Plan again.");
    run.progress.error = Some(cause.clone());
    change.fire(&mut run, Event::Discard, Some(&cause)).await?;
    change.commit().await.map(drop)
}

pub async fn expire_unconfirmed_plans(context: &Context, now: Timestamp) -> Result<()> {
    for run in queries::unconfirmed_runs_due(&mut context.store.read(), now).await? {
        let enforced = if run.progress.confirm_by.is_some_and(|time| time <= now) {
            expire_plan(context, &run.id).await
        } else {
            release_abandoned_plan(context, &run.id).await
        };
        // One run that cannot be ended must not keep the others waiting.
        if let Err(failure) = enforced {
            tracing::error!(run = %run.id, "cannot enforce a deadline: {failure}");
        }
    }
    Ok(())
}

/// When the next unconfirmed plan expires or frees its workspace.
pub async fn next_deadline(context: &Context) -> Result<Option<Timestamp>> {
    queries::next_run_deadline(&mut context.store.read()).await
}
