//! Deletes old logs, JSON plans and archives, agents that are gone, and blobs that nothing refers to.
//! States are never deleted.

use std::time::Duration;

use humantime::format_duration;
use jiff::Timestamp;

use super::queries;
use crate::protocol::{Phase, RunId};
use crate::server::base::{Context, Result};
use crate::server::change::Change;
use crate::server::features::agents;
use crate::server::model::{Configuration, Lock};

const LONGEST_PAUSE: Duration = Duration::from_secs(10 * 60);
/// An agent is forgotten after this much silence. A running one calls every few seconds, and waits
/// out no outage that is this long.
const AGENT_SILENCE: Duration = Duration::from_secs(24 * 60 * 60);

/// Deletes old data at intervals, until it is dropped. Every replica runs this, so each step is
/// safe to repeat.
pub async fn delete_old_data(context: &Context) {
    let periods = &context.settings.retention;
    let shortest = [periods.log_retention.0, periods.configuration_retention.0];
    let pause = shortest.into_iter().flatten().fold(LONGEST_PAUSE, Duration::min);
    loop {
        let outcomes = [
            expire_logs(context).await,
            expire_configurations(context).await,
            context.store.sweep_blobs().await,
            agents::service::forget_agents_silent_since(context, Timestamp::now() - AGENT_SILENCE)
                .await,
        ];
        for failure in outcomes.into_iter().filter_map(Result::err) {
            tracing::warn!("cannot delete old data now: {failure}");
        }
        tokio::time::sleep(pause).await;
    }
}

async fn expire_logs(context: &Context) -> Result<()> {
    let Some(period) = context.settings.retention.log_retention.0 else { return Ok(()) };
    let note = format!("This log was deleted {} after its run.", format_duration(period));
    let cutoff = Timestamp::now() - period;
    loop {
        let runs = queries::runs_idle_since(&mut context.store.read(), cutoff).await?;
        if runs.is_empty() {
            return Ok(());
        }
        for run in runs {
            expire_log(context, &run.id, &note).await?;
        }
    }
}

async fn expire_log(context: &Context, id: &RunId, note: &str) -> Result<()> {
    let (mut change, mut run) = Change::of_run(context, id).await?;
    // Whoever unlocks the workspace needs the log of the apply that was lost.
    if matches!(&change.workspace.lock, Some(Lock::Stranded { run, .. }) if run == id) {
        queries::set_run_idle(&mut change.db, id, Some(change.now)).await?;
        return change.commit().await.map(drop);
    }
    change.db.release(std::mem::take(&mut run.progress.exports).into_values());
    change.db.save_run(&run).await?;
    queries::delete_logs(&mut change.db, id).await?;
    for phase in [Phase::Plan, Phase::Apply] {
        if phase == Phase::Plan || run.life.phase == Phase::Apply {
            change.log_line(id, phase, note).await?;
            change.close_log(id, phase).await?;
        }
    }
    queries::set_run_idle(&mut change.db, id, None).await?;
    change.commit().await.map(drop)
}

async fn expire_configurations(context: &Context) -> Result<()> {
    let Some(period) = context.settings.retention.configuration_retention.0 else { return Ok(()) };
    let note = format!("the archive was deleted after {} unused", format_duration(period));
    let cutoff = Timestamp::now() - period;
    loop {
        let configurations =
            queries::configurations_idle_since(&mut context.store.read(), cutoff).await?;
        if configurations.is_empty() {
            return Ok(());
        }
        for configuration in configurations {
            expire_configuration(context, &configuration, &note).await?;
        }
    }
}

async fn expire_configuration(context: &Context, seen: &Configuration, note: &str) -> Result<()> {
    let mut change = Change::begin(context, &seen.workspace).await?;
    let open_runs = change.db.open_runs_of(&seen.workspace).await?;
    let is_needed = change.workspace.current_configuration.as_ref() == Some(&seen.id)
        || change.workspace.drift.baseline.iter().any(|it| it.configuration == seen.id)
        || open_runs.iter().any(|run| run.configuration == seen.id);
    let mut configuration = change.db.configuration(&seen.id).await?;
    if !is_needed && configuration.archive.is_some() {
        change.db.release(configuration.archive.take());
        configuration.error = Some(note.to_owned());
        change.db.save_configuration(&configuration).await?;
    }
    queries::set_configuration_idle(&mut change.db, &seen.id, is_needed.then_some(change.now))
        .await?;
    change.commit().await.map(drop)
}
