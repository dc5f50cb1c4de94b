//! What a stock CLI's requests show about where it is: in a log, at its prompt, or gone.

use jiff::Timestamp;

use super::Control;
use crate::protocol::RunId;
use crate::server::failure::Result;
use crate::server::runs::{Event, Status};
use crate::server::store::Run;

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
    pub(super) async fn give_way(&self, id: &RunId) -> Result<()> {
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
}
