//! What a stock CLI's requests show about where it is: in a log, at its prompt, or gone.

use humantime::format_duration;
use jiff::Timestamp;

use crate::protocol::RunId;
use crate::server::base::{Control, Result};
use crate::server::model::{Event, Run, Status};

impl Control {
    /// The CLI no longer has to be led to the plan's log.
    pub async fn note_cli_at_plan(&self, id: &RunId) -> Result<()> {
        let (mut change, mut run) = self.change_run(id).await?;
        run.progress.cli_at_plan = true;
        change.db.save_run(&run).await?;
        change.commit().await.map(drop)
    }

    /// A CLI at its prompt reads the run every 3 s. Few of those reads need a write.
    pub async fn note_cli_at_prompt(&self, seen: &Run) -> Result<()> {
        let timeout = self.settings.deadlines.prompt_timeout;
        if seen.progress.give_way_at.is_none_or(|time| time > Timestamp::now() + timeout / 2) {
            return Ok(());
        }
        let (mut change, mut run) = self.change_run(&seen.id).await?;
        if run.life.status == Status::Planned {
            run.progress.give_way_at = Some(change.now + timeout);
            change.db.save_run(&run).await?;
        }
        change.commit().await.map(drop)
    }

    /// Frees the workspace from a plan whose CLI has gone. The plan can still be confirmed.
    pub async fn give_way(&self, id: &RunId) -> Result<()> {
        let (mut change, mut run) = self.change_run(id).await?;
        if run.progress.give_way_at.is_none_or(|time| time > change.now) {
            return Ok(());
        }
        let confirm_by = run.progress.confirm_by;
        change.fire(&mut run, Event::Abandoned, None).await?;
        run.progress.confirm_by = confirm_by;
        change.db.save_run(&run).await?;
        change.commit().await.map(drop)
    }

    /// The run's CLI has got to the apply's log, so the run's status may now decide how it exits.
    pub async fn note_cli_at_apply(&self, run: &RunId) -> Result<()> {
        let (mut change, mut run) = self.change_run(run).await?;
        run.progress.cli_before_apply = false;
        change.db.save_run(&run).await?;
        change.commit().await.map(drop)
    }

    pub async fn expire_plan(&self, id: &RunId) -> Result<()> {
        let (mut change, mut run) = self.change_run(id).await?;
        if !run.life.status.awaits_confirmation() {
            return Ok(());
        }
        let timeout = format_duration(self.settings.deadlines.confirm_timeout);
        let cause = format!("The plan expired: nobody confirmed it within {timeout}. Plan again.");
        run.progress.error = Some(cause.clone());
        change.fire(&mut run, Event::Discard, Some(&cause)).await?;
        change.commit().await.map(drop)
    }
}
