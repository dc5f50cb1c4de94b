//! An apply whose state the agent follows and stores.

use std::path::{Path, PathBuf};

use super::checks;
use super::command::{command, emergency_file, was_killed};
use super::safeguards::{self, Safeguards};
use crate::problem::{Problem, Result};
use crate::protocol::Changes;
use crate::runner::context::Context;
use crate::runner::journal::Watchers;
use crate::runner::outcome::{Failure, StateFate};
use crate::runner::session::{Command, Ended, Session};
use crate::runner::state::{self, Backend, Follower, LiveState};
use crate::runner::workbench::Workbench;
use crate::runner::workdir::plan_file;
use crate::sandbox::Exit;

/// With `-lock=true` the engine opens the state file at once and keeps it open. It then writes to
/// the same file that the follower holds, even if run code renames or replaces it.
const STATE_FLAGS: [&str; 2] = ["-lock=true", "-backup=-"];

#[tracing::instrument(skip_all, fields(metric = "terraform.terraform_apply"))]
pub async fn apply(bench: &mut Workbench<'_>, state: LiveState) -> Result<Changes, Failure> {
    let source = bench.context.source();
    let Safeguards { journal, backend } = safeguards::choose(bench, &state).await;
    let Some(journal) = journal else { return apply_and_store(bench, state, None, None).await };
    let applied = apply_and_store(bench, state, Some(journal.watchers()), backend);
    let is_whole = |applied: &Result<_, Failure>| {
        applied.as_ref().err().is_none_or(|failure| failure.state == StateFate::Whole)
    };
    journal.during(applied, is_whole).await.map_err(|Failure { problem, state }| {
        match source.recovery_advice().filter(|_| state != StateFate::Whole) {
            Some(advice) => Failure { problem: problem.hint(advice), state },
            None => Failure { problem, state },
        }
    })
}

/// Once the engine has started, this function does not return without trying to store the state.
async fn apply_and_store(
    bench: &mut Workbench<'_>,
    state: LiveState,
    journal: Option<Watchers>,
    backend: Option<(Backend, PathBuf)>,
) -> Result<Changes, Failure> {
    let context = bench.context;
    let for_plan =
        |plan: &Path| command(bench, &STATE_FLAGS, plan, journal.as_ref().map(Watchers::one));
    let on_file = for_plan(&plan_file())?;
    let mut on_backend = None;
    if let Some((backend, plan)) = backend {
        let mut command = for_plan(&plan)?;
        state::backend::bypass_proxy(&mut command.env);
        on_backend = Some((backend, command));
    }
    let emergency = emergency_file(bench)?;
    context.stop.check()?;
    let follower = Follower::start(context, state)?;

    let ended = tokio::select! {
        ended = run_engine(&mut bench.session, on_backend, on_file) => ended,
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

/// Runs the apply on the agent's backend if there is one, and otherwise on the state file. It also
/// turns to the file if the engine fails before it has reached the backend, and so before any work.
async fn run_engine(
    session: &mut Session<'_>,
    on_backend: Option<(Backend, Command)>,
    on_file: Command,
) -> Result<Ended> {
    if let Some((backend, command)) = on_backend {
        let ended = tokio::select! {
            ended = session.run(command) => ended?,
            never = backend.serve() => never,
        };
        let Context { stop, log, .. } = session.context;
        if backend.was_called() || ended.exit != Exit::Code(1) || stop.reason().is_some() {
            return Ok(ended);
        }
        log.line("note: the engine failed before it read any state from the agent's backend, so it is started again on a state file");
    }
    session.run(on_file).await
}
