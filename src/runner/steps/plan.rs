//! The steps of a plan job.

use std::path::Path;

use super::store_snapshot::store_snapshot;
use super::{backend, export, hooks, init, override_file, relay_env};
use crate::problem::{Problem, Result};
use crate::protocol::Changes;
use crate::runner::job_source::Artifact;
use crate::runner::outcome::Failure;
use crate::runner::state;
use crate::runner::workbench::Prepared;
use crate::runner::workdir::files::open_regular;
use crate::runner::workdir::{TMP, plan_file};
use crate::sandbox::Exit;
use crate::telemetry;

const MISSING_FILE: &str = "a run has only the uploaded folder, less what `.terraformignore` names, and a home of its own; move the file into the folder, set the working directory, or pass the content as a variable";

pub async fn run(job: &mut Prepared<'_>) -> Result<Changes, Failure> {
    let (before, after) = (job.hooks.before.take(), job.hooks.after.take());
    let home = job.session.context.home;
    // Generated configuration comes with the exports, and is what the plan was made for.
    let generates_config = job.session.context.job.options.generate_config;
    let has_exports = home.wants(Artifact::JsonPlan) || home.wants(Artifact::RedactedPlan);
    let early_result = home.early_result().filter(|_| has_exports && !generates_config);
    let planned = async {
        hooks::run(job, before).await?;
        init::run(job).await?;
        backend::connect(job).await?;
        let changes = plan(job).await;
        if changes.is_err() && generates_config && is_saved(job) {
            // The user is to mend what the engine has generated, and then refused.
            export::run(job).await?;
        }
        let changes = changes?;
        if early_result.is_none() {
            export::run(job).await?;
        }
        store_snapshot(job).await.map(|()| changes)
    }
    .await;
    let hooked = hooks::run(job, after).await;
    let changes = planned?;
    hooked?;
    if let Some(early_result) = early_result {
        // The log ends with the result.
        job.session.context.log.line(&format!("\n{}", job.stopwatch.report()));
        let _ = early_result.send(changes);
        export::run(job).await?;
    }
    Ok(changes)
}

fn is_saved(job: &Prepared<'_>) -> bool {
    open_regular(job.workdir.root(), &plan_file()).is_ok()
}

#[tracing::instrument(skip_all, fields(metric = "terraform.terraform_plan"))]
async fn plan(job: &mut Prepared<'_>) -> Result<Changes> {
    job.stopwatch.begin("plan");
    let options = &job.session.context.job.options;
    let (engine, has_exclusions) = (&job.manifest.engine, !options.exclude_addrs.is_empty());
    if has_exclusions && !engine.can_exclude() {
        return Err(Problem::new(format!("{engine} cannot exclude resources from a plan"))
            .hint("use OpenTofu 1.9 or later, or target the other resources"));
    }
    let out = format!("-out={}", job.workdir.seen_text(plan_file()));
    // A plan writes no state, and its apply refuses state that has changed. So it needs no lock.
    let mut command = job.engine_command(
        &["plan", "-detailed-exitcode", "-lock=false", &out],
        relay_env::added_to(job.environment.all(), job),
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
        let file = job.workdir.seen_text(Path::new(TMP).join("generated.tf"));
        command.args.push(format!("-generate-config-out={file}"));
    }
    command.args.extend(job.parallelism_flag("plan"));
    command.args.extend(job.variable_flags.clone());

    let ended = override_file::plan_without(job, command).await?;
    // A crash can exit with 2 as well, but saves no plan.
    if !is_saved(job) || !matches!(ended.exit, Exit::Code(0 | 2)) {
        if ended.summary.misses_file {
            return Err(ended.failure.hint(MISSING_FILE));
        }
        return Err(ended.failure);
    }
    // A wrapper around the engine may turn the status 2 into 0.
    let has_changes = ended.exit == Exit::Code(2) || ended.summary.changes != Changes::default();
    let updates_state = !has_changes
        && !ended.summary.lists_changes
        && job.session.context.home.wants(Artifact::Snapshot)
        && state::is_outdated((job.workdir.root().to_owned(), plan_file()), job.state.clone())
            .await;
    let changes = Changes { has_changes, updates_state, has_exclusions, ..ended.summary.changes };
    job.manifest.planned = Some(changes);
    telemetry::gauge("terraform.run_meta.additions", changes.resource_additions);
    telemetry::gauge("terraform.run_meta.changes", changes.resource_changes);
    telemetry::gauge("terraform.run_meta.destructions", changes.resource_destructions);
    Ok(changes)
}
