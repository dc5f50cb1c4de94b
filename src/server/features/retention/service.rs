//! Deletes old logs, JSON plans and archives, agents that are gone, and blobs that nothing refers to.
//! States are never deleted.

use std::time::Duration;

use humantime::format_duration;
use jiff::Timestamp;

use crate::protocol::{Phase, RunId};
use crate::server::base::{Control, Result};
use crate::server::model::{Configuration, Lock};

const LONGEST_PAUSE: Duration = Duration::from_secs(10 * 60);
/// A living agent calls every few seconds, and waits out no outage that is this long.
const AGENT_SILENCE: Duration = Duration::from_secs(24 * 60 * 60);

impl Control {
    /// Every replica does this. Each step is safe to repeat.
    pub async fn keep_tidy(&self) {
        let periods = &self.settings.retention;
        let shortest = [periods.log_retention.0, periods.configuration_retention.0];
        let pause = shortest.into_iter().flatten().fold(LONGEST_PAUSE, Duration::min);
        loop {
            let outcomes = [
                self.expire_logs().await,
                self.expire_configurations().await,
                self.store.sweep_blobs().await,
                self.forget_agents_silent_since(Timestamp::now() - AGENT_SILENCE).await,
            ];
            for failure in outcomes.into_iter().filter_map(Result::err) {
                tracing::warn!("cannot delete old data now: {failure}");
            }
            tokio::time::sleep(pause).await;
        }
    }

    async fn expire_logs(&self) -> Result<()> {
        let Some(period) = self.settings.retention.log_retention.0 else { return Ok(()) };
        let note = format!("This log was deleted {} after its run.", format_duration(period));
        let cutoff = Timestamp::now() - period;
        loop {
            let runs = self.store.read().runs_idle_since(cutoff).await?;
            if runs.is_empty() {
                return Ok(());
            }
            for run in runs {
                self.expire_log(&run.id, &note).await?;
            }
        }
    }

    async fn expire_log(&self, id: &RunId, note: &str) -> Result<()> {
        let (mut change, mut run) = self.change_run(id).await?;
        // Whoever unlocks the workspace needs the log of the apply that was lost.
        if matches!(&change.workspace.lock, Some(Lock::Stranded { run, .. }) if run == id) {
            change.db.set_run_idle(id, Some(change.now)).await?;
            return change.commit().await.map(drop);
        }
        change.db.release(std::mem::take(&mut run.progress.exports).into_values());
        change.db.save_run(&run).await?;
        change.db.delete_logs(id).await?;
        for phase in [Phase::Plan, Phase::Apply] {
            if phase == Phase::Plan || run.life.phase == Phase::Apply {
                change.say(id, phase, note).await?;
                change.close_log(id, phase).await?;
            }
        }
        change.db.set_run_idle(id, None).await?;
        change.commit().await.map(drop)
    }

    async fn expire_configurations(&self) -> Result<()> {
        let Some(period) = self.settings.retention.configuration_retention.0 else { return Ok(()) };
        let note = format!("the archive was deleted after {} unused", format_duration(period));
        let cutoff = Timestamp::now() - period;
        loop {
            let configurations = self.store.read().configurations_idle_since(cutoff).await?;
            if configurations.is_empty() {
                return Ok(());
            }
            for configuration in configurations {
                self.expire_configuration(&configuration, &note).await?;
            }
        }
    }

    async fn expire_configuration(&self, seen: &Configuration, note: &str) -> Result<()> {
        let mut change = self.change(&seen.workspace).await?;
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
        change.db.set_configuration_idle(&seen.id, is_needed.then_some(change.now)).await?;
        change.commit().await.map(drop)
    }
}
