//! An apply whose state the agent follows and stores.

use super::checks;
use super::command::{command, emergency_file, was_killed};
use crate::problem::{Problem, Result};
use crate::protocol::Changes;
use crate::runner::outcome::{Failure, StateFate};
use crate::runner::state::{self, Follower, LiveState};
use crate::runner::workbench::Workbench;

/// Once the engine has started, this function does not return without trying to store the state.
#[tracing::instrument(skip_all, fields(metric = "terraform.terraform_apply"))]
pub async fn apply(bench: &mut Workbench<'_>, state: LiveState) -> Result<Changes, Failure> {
    let context = bench.context;
    // With `-lock=true` the engine opens the state file at once and keeps it open. It then writes
    // to the same file that the follower holds, even if run code renames or replaces it.
    let command = command(bench, &["-lock=true", "-backup=-"])?;
    let emergency = emergency_file(bench)?;
    context.stop.check()?;
    let follower = Follower::start(context, state)?;

    let ended = tokio::select! {
        ended = bench.session.run(command) => ended,
        never = state::store_checkpoints(context, follower.copies()) => never,
    };

    bench.stopwatch.begin("saving");
    let last = follower.finish(emergency).await;
    let killed = was_killed(&ended);
    let result = ended.and_then(|ended| ended.success());
    if let Some(copy) = &last.copy
        && let Err(problem) = state::store_final(context, copy).await
    {
        return Err(Failure { problem, state: StateFate::NotStored });
    }
    if killed || !last.is_final {
        let cause =
            result.err().unwrap_or_else(|| Problem::new("the engine's state file is damaged"));
        let problem = cause
            .also("the last whole state was saved, but may lack the resources that were changing");
        return Err(Failure { problem, state: StateFate::MayLackResources });
    }
    let (summary, planned) = (result?, bench.manifest.planned);
    let stored = checks::against_state(summary.completed.unwrap_or_default(), &last).await;
    let done = checks::against_plan(&summary, planned);
    let Err(unstored) = stored else { return Ok(done?) };
    let had_work = planned.is_none_or(|planned| planned.has_changes);
    let state = if had_work { StateFate::MayLackResources } else { StateFate::Whole };
    Err(Failure { problem: done.err().unwrap_or(unstored), state })
}
