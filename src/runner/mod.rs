//! One job, from its inputs to its outcome. It talks to the world through one trait, [`Home`].

mod account;
mod apply;
mod apply_check;
mod backend;
mod carried;
pub(crate) mod cli_args;
mod credentials;
mod engine;
mod environment;
mod export;
mod files;
mod go_tuning;
mod home;
mod hook_exports;
mod hooks;
mod init;
mod inputs;
mod intake;
mod override_file;
mod own_backend;
mod plan;
mod prepare;
mod reach;
mod relaying;
mod root_module;
mod scratch;
mod sensitive;
mod session;
mod settings;
mod snapshot;
mod state;
mod stop;
mod stopwatch;
mod summary;
mod validate;
mod variables;
mod workdir;

use tracing::Instrument;

pub use engine::EngineChoice;
pub use files::{blocking, own_directory};
pub use home::{Artifact, Home, StateSource, StateStoreError, StateVersion};
pub use hooks::{HookTimeouts, MAX_HOOK_TIMEOUT};
pub use scratch::Scratch;
pub use settings::Settings;
pub use snapshot::MAX_ARCHIVE_BYTES;
pub use state::{MAX_STATE_BYTES, StateCopy};
pub use stop::{Stop, StopReason};
pub use variables::{quoted, read_variable_file};

use self::credentials::Credentials;
use self::stopwatch::Stopwatch;
use crate::logs::{Log, Secrets};
use crate::problem::Problem;
use crate::protocol::{Changes, Job, JobStatus, Outcome, Phase};

/// Everything that a job is run with.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub job: &'a Job,
    pub home: &'a dyn Home,
    pub settings: &'a Settings,
    pub log: &'a Log,
    /// The secrets that `log` masks. The job's own are added as they become known.
    pub secrets: &'a Secrets,
    pub stop: &'a Stop,
}

/// Why a job did not finish, and what that means for the stored state.
struct Failure {
    problem: Problem,
    state: StateFate,
}

#[derive(Clone, Copy, PartialEq)]
enum StateFate {
    Whole,
    /// The last whole copy was stored, but the engine may have known more.
    MayLackResources,
    NotStored,
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self { problem, state: StateFate::Whole }
    }
}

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

/// Where to look for this agent and its rescued state. A container's host name is not its node's,
/// so under Nomad the allocation is named too.
fn this_node() -> String {
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    match std::env::var("NOMAD_ALLOC_ID") {
        Ok(allocation) => format!("{host} (Nomad allocation {allocation})"),
        Err(_) => host,
    }
}
