//! The steps of an apply job.

mod carried_state;
mod checks;
mod command;
mod own_backend;

use super::{hooks, init, override_file};
use crate::problem::Result;
use crate::protocol::Changes;
use crate::runner::outcome::Failure;
use crate::runner::workbench::Prepared;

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
            Some(state) => carried_state::apply(job, state).await,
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
