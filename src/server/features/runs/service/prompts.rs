//! What a stock CLI's requests show about where it is: in a log, at its prompt, or gone.

use jiff::Timestamp;

use crate::protocol::RunId;
use crate::server::base::{Context, Result};
use crate::server::change::Change;
use crate::server::model::{Run, Status};

/// Records that the run's CLI has asked for the plan's log.
pub async fn note_cli_at_plan(context: &Context, id: &RunId) -> Result<()> {
    let (mut change, mut run) = Change::of_run(context, id).await?;
    run.progress.cli_at_plan = true;
    change.db.save_run(&run).await?;
    change.commit().await.map(drop)
}

/// Records that the run's CLI is still at its prompt. It reads the run every 3 s, so this writes
/// only once half of the timeout has passed.
pub async fn note_cli_at_prompt(context: &Context, seen: &Run) -> Result<()> {
    let timeout = context.settings.deadlines.prompt_timeout;
    if seen.progress.give_way_at.is_none_or(|time| time > Timestamp::now() + timeout / 2) {
        return Ok(());
    }
    let (mut change, mut run) = Change::of_run(context, &seen.id).await?;
    if run.life.status == Status::Planned {
        run.progress.give_way_at = Some(change.now + timeout);
        change.db.save_run(&run).await?;
    }
    change.commit().await.map(drop)
}

/// The run's CLI has got to the apply's log, so the run's status may now decide how it exits.
pub async fn note_cli_at_apply(context: &Context, run: &RunId) -> Result<()> {
    let (mut change, mut run) = Change::of_run(context, run).await?;
    run.progress.cli_before_apply = false;
    change.db.save_run(&run).await?;
    change.commit().await.map(drop)
}
