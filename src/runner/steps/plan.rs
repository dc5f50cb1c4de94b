//! Runs the engine's `plan`, and reads from its status and output what the plan changes.

use std::path::{Path, PathBuf};

use super::relay_env::{self, Duty};
use super::{narrowing, override_file};
use crate::problem::{Problem, Result};
use crate::protocol::Changes;
use crate::runner::job_source::Artifact;
use crate::runner::session::Command;
use crate::runner::state;
use crate::runner::workbench::Workbench;
use crate::runner::workdir::files::{open_regular, remove};
use crate::runner::workdir::{TMP, plan_file};
use crate::sandbox::Exit;
use crate::telemetry;

const MISSING_FILE: &str = "a run has only the uploaded folder, less what `.terraformignore` names, and a home of its own; move the file into the folder, set the working directory, or pass the content as a variable";

#[tracing::instrument(skip_all, fields(metric = "terraform.terraform_plan"))]
pub async fn run(bench: &mut Workbench<'_>) -> Result<Changes> {
    bench.stopwatch.begin("plan");
    let options = &bench.context.job.options;
    let (engine, has_exclusions) = (&bench.manifest.engine, !options.exclude_addrs.is_empty());
    if has_exclusions && !engine.can_exclude() {
        return Err(Problem::new(format!("{engine} cannot exclude resources from a plan"))
            .hint("use OpenTofu 1.9 or later, or target the other resources"));
    }
    let mut ended = override_file::plan_without(bench, command(bench, Duty::NarrowSchemas)).await?;
    if let Some(missed) = narrowing::missed_type(bench, &ended) {
        bench.context.log.line(&format!(
            "note: `{missed}` was left out of its provider's schema to save time, so the plan is made again with all of it\n"
        ));
        narrowing::forget_schemas(bench)?;
        [plan_file(), generated_file()]
            .iter()
            .try_for_each(|it| remove(&bench.workdir.real(it)))?;
        ended = override_file::plan_without(bench, command(bench, Duty::None)).await?;
    }
    // Status 2 means changes, but a crash gives 2 as well. Only a real plan leaves a plan file.
    if !is_saved(bench) || !matches!(ended.exit, Exit::Code(0 | 2)) {
        if ended.summary.misses_file {
            return Err(ended.failure.hint(MISSING_FILE));
        }
        return Err(ended.failure);
    }
    // A wrapper around the engine may turn the status 2 into 0.
    let has_changes = ended.exit == Exit::Code(2) || ended.summary.changes != Changes::default();
    let updates_state = !has_changes
        && !ended.summary.lists_changes
        && bench.context.source().wants(Artifact::Snapshot)
        && state::is_outdated((bench.workdir.root().to_owned(), plan_file()), bench.state.clone())
            .await;
    let changes = Changes { has_changes, updates_state, has_exclusions, ..ended.summary.changes };
    bench.manifest.planned = Some(changes);
    telemetry::gauge("terraform.run_meta.additions", changes.resource_additions);
    telemetry::gauge("terraform.run_meta.changes", changes.resource_changes);
    telemetry::gauge("terraform.run_meta.destructions", changes.resource_destructions);
    Ok(changes)
}

fn command(bench: &Workbench<'_>, duty: Duty) -> Command {
    let options = &bench.context.job.options;
    let out = format!("-out={}", bench.workdir.seen_text(plan_file()));
    // A plan writes no state, and its apply refuses state that has changed. So it needs no lock.
    let mut command = bench.engine_command(
        &["plan", "-detailed-exitcode", "-lock=false", &out],
        relay_env::added_to(bench.environment.all(), bench, duty),
    );
    let switches = [
        ("-destroy", options.destroy),
        ("-refresh-only", options.refresh_only),
        ("-refresh=false", options.skip_refresh),
    ];
    command
        .args
        .extend(switches.into_iter().filter(|(_, set)| *set).map(|(flag, _)| flag.to_owned()));
    command.args.extend(options.target_addrs.iter().map(|address| format!("-target={address}")));
    command.args.extend(options.exclude_addrs.iter().map(|address| format!("-exclude={address}")));
    command.args.extend(options.replace_addrs.iter().map(|address| format!("-replace={address}")));
    if options.generate_config {
        let file = bench.workdir.seen_text(generated_file());
        command.args.push(format!("-generate-config-out={file}"));
    }
    command.args.extend(bench.parallelism_flag("plan"));
    command.args.extend(bench.variable_flags.clone());
    command
}

fn generated_file() -> PathBuf {
    Path::new(TMP).join("generated.tf")
}

/// Whether the engine saved a plan with generated configuration in it, even if it then failed.
pub fn has_generated_config(bench: &Workbench<'_>) -> bool {
    bench.context.job.options.generate_config && is_saved(bench)
}

fn is_saved(bench: &Workbench<'_>) -> bool {
    open_regular(bench.workdir.root(), &plan_file()).is_ok()
}
