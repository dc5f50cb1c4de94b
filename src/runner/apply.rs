//! The steps of an apply job.

use std::path::PathBuf;

use super::backend::EMERGENCY_STATE_FILE;
use super::environment::Variables;
use super::files::remove;
use super::plan::plan_file;
use super::prepare::Prepared;
use super::session::{Command, Ended};
use super::state::{self, Follower, LiveState};
use super::workdir::CONFIG;
use super::{Failure, StateFate, apply_check, hooks, init, override_file, own_backend, relaying};
use crate::problem::{Problem, Result};
use crate::protocol::Changes;
use crate::sandbox::Exit;

pub async fn run(job: &mut Prepared<'_>) -> Result<Changes, Failure> {
    let (before, after) = (job.hooks.before.take(), job.hooks.after.take());
    let applied = async {
        hooks::run(job, before).await?;
        if job.manifest.uses_providers {
            init::run(job).await?;
        }
        job.stopwatch.begin("apply");
        let moved = override_file::move_away(job)?;
        let applied = match job.state.clone() {
            Some(state) => apply(job, state).await,
            None => own_backend::apply(job).await,
        };
        if let Some(Err(problem)) = moved.map(override_file::OverrideFile::put_back) {
            job.session.context.log.line(&format!("warning: {problem}"));
        }
        applied
    }
    .await;
    let hooked = hooks::run(job, after).await;
    let changes = applied?;
    // A stop that came too late to keep anything from being applied does not undo the success.
    match job.session.context.stop.reason() {
        Some(_) => Ok(changes),
        None => Ok(hooked.map(|()| changes)?),
    }
}

/// Once the engine has started, every way out of here goes through storing its state.
#[tracing::instrument(skip_all, fields(metric = "terraform.terraform_apply"))]
async fn apply(job: &mut Prepared<'_>, state: LiveState) -> Result<Changes, Failure> {
    let context = job.session.context;
    // To lock the file the engine opens it at once, and from then on writes to the one that the
    // follower holds, whatever becomes of its name.
    let command = command(job, &["-lock=true", "-backup=-"])?;
    let emergency = emergency_file(job)?;
    context.stop.check()?;
    let follower = Follower::start(context, state)?;

    let ended = tokio::select! {
        ended = job.session.run(command) => ended,
        never = state::store_checkpoints(context, follower.copies()) => never,
    };

    job.stopwatch.begin("saving");
    let last = follower.finish(emergency).await;
    let killed = was_killed(&ended);
    let result = ended.and_then(|ended| ended.success());
    if let Some(copy) = &last.copy
        && let Err(problem) = state::store_final(context, copy).await
    {
        return Err(Failure { problem, state: StateFate::NotStored });
    }
    if killed || !last.is_engines_last_word {
        let cause =
            result.err().unwrap_or_else(|| Problem::new("the engine's state file is damaged"));
        let problem = cause
            .also("the last whole state was saved, but may lack the resources that were changing");
        return Err(Failure { problem, state: StateFate::MayLackResources });
    }
    let (summary, planned) = (result?, job.manifest.planned);
    let stored = apply_check::against_state(summary.completed.unwrap_or_default(), &last).await;
    let done = apply_check::against_plan(&summary, planned);
    let Err(unstored) = stored else { return Ok(done?) };
    let had_work = planned.is_none_or(|planned| planned.has_changes);
    let state = if had_work { StateFate::MayLackResources } else { StateFate::Whole };
    Err(Failure { problem: done.err().unwrap_or(unstored), state })
}

/// Clears the place where the engine leaves state that it cannot write, and returns it as a directory
/// and a path beneath it.
pub fn emergency_file(job: &Prepared<'_>) -> Result<(PathBuf, PathBuf)> {
    remove(&job.module_dir()?.join(EMERGENCY_STATE_FILE))?;
    Ok((job.workdir.real(CONFIG), job.manifest.module_dir.join(EMERGENCY_STATE_FILE)))
}

pub fn was_killed(ended: &Result<Ended>) -> bool {
    // An interrupt ends the engine outright only before it has begun any work.
    !ended
        .as_ref()
        .is_ok_and(|ended| matches!(ended.exit, Exit::Code(0 | 1) | Exit::Signal(libc::SIGINT)))
}

pub fn command(job: &Prepared<'_>, state_flags: &[&str]) -> Result<Command> {
    let mut env = relaying::added_to(job.environment.all(), job);
    if job.manifest.engine.rereads_variables_at_apply() {
        repeat_plan_variables(job, &mut env)?;
    }
    let mut command = job.engine_command(&[&["apply"], state_flags].concat(), env);
    command.args.extend(job.parallelism_flag("apply"));
    command.args.extend(job.apply_variable_flags.clone());
    command.args.push(job.workdir.seen_text(plan_file()));
    Ok(Command { changes_infrastructure: true, ..command })
}

/// Gives the apply the variables that only the plan was given, in the same place among the others.
fn repeat_plan_variables(job: &Prepared<'_>, env: &mut Variables) -> Result<()> {
    let of_plan = job.environment.cli_args("TF_CLI_ARGS_plan");
    let flags = of_plan.only(|flag| matches!(flag, "var" | "var-file"))?;
    if flags.is_empty() {
        return Ok(());
    }
    // A secret may now be quoted in another way.
    let secrets = job.session.context.secrets;
    if job.environment.get("TF_CLI_ARGS_plan").is_some_and(|text| secrets.mask(text) != text) {
        secrets.add(&flags);
    }
    env.entry("TF_CLI_ARGS_apply".to_owned()).or_default().insert_str(0, &format!("{flags} "));
    Ok(())
}
