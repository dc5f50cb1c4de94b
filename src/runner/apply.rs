//! The steps of an apply job.

use std::path::PathBuf;

use super::backend::EMERGENCY_STATE_FILE;
use super::files::remove;
use super::plan::plan_file;
use super::prepare::Prepared;
use super::session::{Command, Ended};
use super::state::{self, Follower, LiveState};
use super::workdir::CONFIG;
use super::{Failure, StateFate, hooks, init, own_backend, relaying};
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
        match job.state.clone() {
            Some(state) => apply(job, state).await,
            None => own_backend::apply(job).await,
        }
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
    let command = command(job, &["-lock=false", "-backup=-"]);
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
    Ok(Changes { has_changes: true, ..result?.changes })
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

pub fn command(job: &Prepared<'_>, state_flags: &[&str]) -> Command {
    let env = relaying::added_to(job.environment.all(), job);
    let mut command = job.engine_command(&[&["apply"], state_flags].concat(), env);
    command.args.extend(job.parallelism_flag("apply"));
    command.args.extend(job.apply_variable_flags.clone());
    command.args.push(job.workdir.seen_text(plan_file()));
    Command { changes_infrastructure: true, ..command }
}
