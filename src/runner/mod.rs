//! One job, from its inputs to its outcome. It talks to the world through one trait, [`Home`].

mod cli_config;
mod context;
mod credentials;
mod engine;
mod environment;
mod job_source;
mod local_backend;
mod outcome;
mod own_backend;
mod prepare;
mod root_module;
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
pub use job_source::{Artifact, Home, StateCopy, StateSource, StateStoreError, StateVersion};
pub use settings::{EngineChoice, HookTimeouts, MAX_HOOK_TIMEOUT, Settings};
pub use snapshot::MAX_ARCHIVE_BYTES;
pub use state::MAX_STATE_BYTES;
pub use stop::{Stop, StopReason};
pub use variables::{quoted, read_variable_file};
pub use workdir::Scratch;
pub use workdir::files::{blocking, own_directory};

#[cfg(feature = "server")]
pub(crate) use crate::cli_args;

use tracing::Instrument;

use self::credentials::Credentials;
use self::outcome::{Failure, StateFate};
use self::steps::{apply, plan, sensitive, validate};
use self::stopwatch::Stopwatch;
use crate::protocol::{Changes, JobStatus, Outcome, Phase};

/// Runs the job. When this returns, no process and no file of the job is left, but for rescued state.
pub async fn run(context: Context<'_>) -> Outcome {
    let Context { job, log, secrets, stop, .. } = context;
    let span = tracing::info_span!(
        "job", metric = "terraform.execute", run_id = %job.run_id, operation = %job.phase,
        organization = job.organization, workspace = job.workspace,
    );
    let timeout = async {
        tokio::time::sleep(job.timeout).await;
        stop.request(StopReason::TimedOut(job.timeout));
        std::future::pending().await
    };
    let stopwatch = Stopwatch::start();
    let result = tokio::select! {
        result = execute(context, &stopwatch).instrument(span) => result,
        never = timeout => never,
    };
    let outcome = match result {
        Ok(changes) => Outcome::finished(changes),
        Err(Failure { problem, state }) => {
            let canceled =
                stop.reason().is_some_and(StopReason::is_cancel) && state != StateFate::NotStored;
            log.line(&format!("\nerror: {problem}"));
            Outcome {
                status: if canceled { JobStatus::Canceled } else { JobStatus::Errored },
                error: Some(secrets.mask(&problem.to_string())),
                changes: Changes::default(),
                state_incomplete: state != StateFate::Whole,
            }
        }
    };
    log.line(&format!("\n{}", stopwatch.report()));
    outcome
}

async fn execute(context: Context<'_>, stopwatch: &Stopwatch) -> Result<Changes, Failure> {
    let mut prepared = context.stop.unless_requested(prepare::prepare(context, stopwatch)).await?;
    sensitive::begin(&prepared).await;
    let mut credentials = Credentials::default();
    let result = async {
        context.stop.unless_requested(credentials.install(&mut prepared)).await?;
        match context.job.phase {
            _ if context.job.options.validate_only => validate::run(&mut prepared).await,
            Phase::Plan => plan::run(&mut prepared).await,
            Phase::Apply => apply::run(&mut prepared).await,
        }
    }
    .await;
    stopwatch.begin("clean-up");
    prepared.close().await;
    let _ = context.stop.unless_out_of_time(credentials.revoke()).await;
    result
}
