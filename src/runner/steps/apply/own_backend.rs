//! An apply whose state the engine writes to the workspace's own backend.

use std::path::Path;

use super::checks;
use super::command::{command, emergency_file, was_killed};
use crate::problem::Problem;
use crate::protocol::Changes;
use crate::runner::outcome::{Failure, StateFate};
use crate::runner::state;
use crate::runner::workbench::Workbench;
use crate::runner::workdir::files::{blocking, open_regular};
use crate::runner::workdir::plan_file;

/// How long to wait for the backend's lock: enough for a plan that somebody runs outside Outrider.
const LOCK_TIMEOUT: &str = "-lock-timeout=2m";

#[tracing::instrument(skip_all, fields(metric = "terraform.terraform_apply"))]
pub async fn apply(bench: &mut Workbench<'_>) -> Result<Changes, Failure> {
    let context = bench.context;
    let waits = !bench.environment.passes("apply", "lock-timeout");
    let command = command(bench, waits.then_some(LOCK_TIMEOUT).as_slice(), &plan_file(), None)?;
    let (root, emergency) = emergency_file(bench)?;
    context.stop.check()?;

    let ended = bench.session.run(command).await;
    let killed = was_killed(&ended);
    let cause = match ended.and_then(|ended| ended.success()) {
        Ok(summary) => return Ok(checks::against_plan(&summary, bench.manifest.planned)?),
        Err(cause) => cause,
    };
    if let Ok(unsent) = open_regular(&root, &emergency) {
        let (directory, run) = (context.settings.rescue_dir.clone(), context.job.run_id.clone());
        let lost = Problem::new("the backend did not take the state");
        let problem = match blocking(move || Ok(state::rescue(&directory, &run, &unsent)?)).await {
            Ok(path) => lost.also(state::rescue_location(&path)).hint(advice(bench, &path)),
            Err(unsaved) => lost
                .also(format_args!("nor could it be rescued: {}", unsaved.message()))
                .hint("import the resources that the log shows as created"),
        };
        return Err(Failure { problem, state: StateFate::NotStored });
    }
    if killed {
        let problem = cause.also("the backend's state may lack resources, and may still be locked");
        return Err(Failure { problem, state: StateFate::MayLackResources });
    }
    Err(cause.into())
}

/// Only the engine can write to the workspace's own backend.
fn advice(bench: &Workbench<'_>, rescued: &Path) -> String {
    let (engine, file) = (bench.manifest.engine.kind.program(), rescued.to_string_lossy());
    let file = shlex::try_quote(&file).unwrap_or_else(|_| file.clone());
    let unlock = bench.context.source().recovery_advice();
    let unlock = unlock.as_deref().unwrap_or("unlock the workspace");
    format!("once the backend works, run `{engine} state push {file}` against it, then {unlock}")
}
