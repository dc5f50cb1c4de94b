//! The steps of an apply job.

use super::backend::EMERGENCY_STATE_FILE;
use super::files::remove;
use super::plan::plan_file;
use super::prepare::Prepared;
use super::session::Command;
use super::state::{self, Follower};
use super::workdir::CONFIG;
use super::{Failure, StateFate, hooks, init};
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
        apply(job).await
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
async fn apply(job: &mut Prepared<'_>) -> Result<Changes, Failure> {
    let context = job.session.context;
    let command = command(job);
    remove(&job.module_dir()?.join(EMERGENCY_STATE_FILE))?;
    let emergency = (job.workdir.real(CONFIG), job.manifest.module_dir.join(EMERGENCY_STATE_FILE));
    context.stop.check()?;
    let follower = Follower::start(context, job.state.clone())?;

    let ended = tokio::select! {
        ended = job.session.run(command) => ended,
        never = state::store_checkpoints(context, follower.copies()) => never,
    };

    let last = follower.finish(emergency).await;
    // An interrupt ends the engine outright only before it has begun any work.
    let killed = !ended
        .as_ref()
        .is_ok_and(|ended| matches!(ended.exit, Exit::Code(0 | 1) | Exit::Signal(libc::SIGINT)));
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

fn command(job: &Prepared<'_>) -> Command {
    let mut command =
        job.engine_command(&["apply", "-lock=false", "-backup=-"], job.environment.all());
    command.args.extend(job.parallelism_flag("apply"));
    command.args.extend(job.apply_variable_flags.clone());
    command.args.push(job.workdir.seen_text(plan_file()));
    Command { changes_infrastructure: true, ..command }
}
