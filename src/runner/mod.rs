//! Runs one job, from its inputs to its outcome. This file is the whole sequence.
//!
//! `prepare` fetches the inputs and builds the sandbox. It yields a `Workbench`, on which the `steps`
//! work. The other modules are what those two use, and import neither. Inputs come from a
//! [`JobSource`], and results go back to it.

mod cli_config;
mod context;
mod credentials;
mod denial;
mod dependencies;
mod engine;
mod environment;
mod job_source;
mod journal;
mod local_backend;
pub(crate) mod node;
mod outcome;
mod own_backend;
mod prepare;
mod rescued_files;
mod root_module;
mod saved_plan;
mod session;
mod settings;
mod snapshot;
mod ssh;
mod state;
mod steps;
mod stop;
mod stopwatch;
mod summary;
mod variables;
mod workbench;
mod workdir;

pub use context::Context;
#[doc(hidden)]
pub use job_source::JobSource as Home;
pub use job_source::{Artifact, JobSource, StateCopy, StateSource, StateStoreError, StateVersion};
pub(crate) use rescued_files::{Rescued, is_own_file, open_own};
pub use settings::{EngineChoice, HookTimeouts, MAX_HOOK_TIMEOUT, Settings};
pub use snapshot::MAX_ARCHIVE_BYTES;
pub use state::MAX_STATE_BYTES;
pub(crate) use state::rescue_directories;
pub use stop::{Stop, StopReason};
pub use variables::{quoted, read_variable_file};
pub(crate) use workdir::Removal;
pub use workdir::Scratch;
pub use workdir::files::{blocking, own_directory};

use tracing::Instrument;

use self::credentials::Credentials;
use self::outcome::Failure;
use self::stopwatch::Stopwatch;
use self::workbench::Workbench;
use crate::problem::Problem;
use crate::protocol::{Changes, Outcome, Phase};

/// Runs the job. When this returns, no process and no file of the job is left, except rescued state.
pub async fn run(context: Context<'_>) -> Outcome {
    let (outcome, removal) = run_to_result(context).await;
    removal.finish().await;
    outcome
}

/// Like [`run`], but returns while the job's files are still being removed.
pub(crate) async fn run_to_result(context: Context<'_>) -> (Outcome, Removal) {
    let job = context.job;
    let span = tracing::info_span!(
        "job", metric = "terraform.execute", run_id = %job.run_id, operation = %job.phase,
        organization = job.organization, workspace = job.workspace,
    );
    let timeout = async {
        tokio::time::sleep(job.timeout).await;
        context.stop.request(StopReason::TimedOut(job.timeout));
        std::future::pending().await
    };
    let (stopwatch, mut removal) = (Stopwatch::start(), Removal::default());
    let result = tokio::select! {
        result = execute(context, &stopwatch, &mut removal).instrument(span) => result,
        never = timeout => never,
    };
    let outcome = result.map_or_else(|failure| failure.report(context), Outcome::finished);
    context.log.line(&format!("\n{}", stopwatch.report()));
    (outcome, removal)
}

async fn execute(
    context: Context<'_>,
    stopwatch: &Stopwatch,
    removal: &mut Removal,
) -> Result<Changes, Failure> {
    let Context { job, stop, .. } = context;
    let mut bench = stop.unless_requested(prepare::run(context, stopwatch)).await?;
    steps::sensitive::begin(&bench).await;

    let mut credentials = Credentials::default();
    let result = async {
        let Workbench { workdir, environment, egress, .. } = &mut bench;
        let install = credentials.install(context, workdir, environment, egress.as_ref());
        stop.unless_requested(install).await?;
        match job.phase {
            _ if job.options.validate_only => validate(&mut bench).await,
            Phase::Plan => plan(&mut bench).await,
            Phase::Apply => apply(&mut bench).await,
        }
    }
    .await;

    steps::network::report(&mut bench);
    stopwatch.begin("clean-up");
    *removal = bench.close().await;
    let _ = stop.unless_out_of_time(credentials.revoke()).await;
    result
}

/// A job that only validates touches no state, gets no identity and runs no hook.
async fn validate(bench: &mut Workbench<'_>) -> Result<Changes, Failure> {
    steps::terragrunt::prepare(bench).await?;
    steps::init::run(bench).await?;
    steps::validate::run(bench).await?;
    Ok(Changes::default())
}

async fn plan(bench: &mut Workbench<'_>) -> Result<Changes, Failure> {
    let early_result = steps::export::early_result(bench);
    let planned: Result<Changes, Problem> = async {
        steps::hooks::before(bench).await?;
        steps::terragrunt::prepare(bench).await?;
        steps::init::run(bench).await?;
        steps::backend::connect(bench).await?;
        let changes = steps::plan::run(bench).await;
        if changes.is_err() && steps::plan::has_generated_config(bench) {
            // The engine refused configuration that it generated. The user needs that, to correct it.
            steps::sealed_plan::seal(bench).await?;
            steps::export::run(bench).await?;
        }
        let changes = changes?;
        // No run code starts between these two, so the plan that is shown is the one in the snapshot.
        steps::sealed_plan::seal(bench).await?;
        steps::store_snapshot::run(bench).await?;
        steps::policies::run(bench).await?;
        if early_result.is_none() {
            steps::export::run(bench).await?;
        }
        Ok(changes)
    }
    .await;
    let hooked = steps::hooks::after(bench).await;
    let changes = planned?;
    hooked?;

    if let Some(early_result) = early_result {
        // Sending the result closes the log, so the contacts and the timings go in first.
        steps::network::report(bench);
        bench.context.log.line(&format!("\n{}", bench.stopwatch.report()));
        let _ = early_result.send(changes);
        steps::export::run(bench).await?;
    }
    Ok(changes)
}

async fn apply(bench: &mut Workbench<'_>) -> Result<Changes, Failure> {
    let applied = async {
        steps::terragrunt::restore(bench).await?;
        steps::hooks::before(bench).await?;
        if bench.manifest.uses_providers {
            steps::init::run(bench).await?;
        }
        steps::apply::run(bench).await
    }
    .await;
    let hooked = steps::hooks::after(bench).await;
    let changes = applied?;
    // A stop that arrives after everything was applied fails the hook, but not the job.
    if bench.context.stop.reason().is_none() {
        hooked?;
    }
    Ok(changes)
}
