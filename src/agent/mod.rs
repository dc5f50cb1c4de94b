//! The single-shot agent: register, claim one job, run it, report, leave.

mod control_plane;
mod heartbeat;
mod journal_sink;
mod link;
mod log_sink;
mod rescued;
mod state_api;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;

pub use link::Connection;

use self::control_plane::ControlPlane;
use self::link::Link;
use self::log_sink::LogUpload;
use self::rescued::RunLock;
use crate::logs::{Log, Secrets};
use crate::problem::{Explain, Problem, Result};
use crate::protocol::{
    BadJob, Job, JobReport, JobReportData, JobStatus, MAX_LOG_BYTES, Outcome, Phase,
};
use crate::runner::{self, Context, Settings, Stop};
use crate::telemetry;

/// How long the agent still waits for the answer to a claim after it was told to stop. It can then
/// report the job as canceled, where otherwise the job would stay claimed with no result.
const CLAIM_GRACE: Duration = Duration::from_millis(500);

/// Serves one job. Succeeds if the result was delivered, even that of a failed job, or if no job
/// came.
pub async fn serve(
    connection: Connection,
    settings: &Settings,
    secrets: &Secrets,
    stop: &Stop,
) -> Result<()> {
    let link =
        Arc::new(stop.unless_requested(Link::register(connection, settings, secrets)).await?);
    telemetry::gauge("status.idle", 1);
    let served = async {
        let told_to_stop = async {
            stop.requested().await;
            tokio::time::sleep(CLAIM_GRACE).await;
        };
        let payload = tokio::select! {
            payload = link.claim() => payload?,
            () = told_to_stop => None,
        };
        match payload.map(|payload| Job::from_wire(&payload)) {
            None => {
                tracing::info!("leaving without a job");
                Ok(())
            }
            Some(Ok(job)) => work(&link, &job, settings, secrets, stop).await,
            Some(Err(bad)) => decline(&link, bad).await,
        }
    };
    let served = rescued::alongside(&link, &settings.rescue_dir, stop, served).await;
    let _ = stop.unless_out_of_time(link.leave()).await;
    served
}

async fn work(
    link: &Arc<Link>,
    job: &Job,
    settings: &Settings,
    secrets: &Secrets,
    stop: &Stop,
) -> Result<()> {
    tracing::info!(run_id = %job.run_id, operation = %job.phase, workspace = job.workspace, "starting the job");
    telemetry::gauge("status.idle", 0);
    telemetry::gauge("status.busy", 1);
    let _lock = (job.phase == Phase::Apply && link.keeps.rescued_files)
        .then(|| RunLock::for_own_apply(&settings.rescue_dir, &job.run_id));
    let upload = Arc::new(LogUpload::new(link.clone(), job.urls.log.clone()));
    let (log, shipper) =
        match Log::start(&settings.work_dir(), secrets.clone(), upload.clone(), MAX_LOG_BYTES) {
            Ok(started) => started,
            Err(problem) => {
                return report(link, job, settings, stop, Outcome::errored(&problem)).await;
            }
        };
    let (early_result, early) = oneshot::channel();
    let source = ControlPlane::new(link, job, secrets, early_result);
    let context = Context { job, home: &source, settings, log: &log, secrets, stop };
    let mut run = pin!(runner::run_to_result(context));
    let until_result = async {
        let (outcome, removal) = tokio::select! {
            biased;
            Ok(changes) = early => (Outcome::finished(changes), None),
            (outcome, removal) = &mut run => (outcome, Some(removal)),
        };
        // Put the error in the agent's own log too, since the job's log may never arrive.
        if let Some(error) = &outcome.error {
            tracing::warn!("the job did not finish: {error}");
        }
        if let Err(problem) = stop.unless_out_of_time(upload.finish(shipper)).await.flatten() {
            tracing::warn!("the end of the job's log was not delivered: {}", problem.message());
        }
        (outcome, removal)
    };
    let (outcome, removal) = heartbeat::during(link, job, stop, until_result).await;
    let reported = report(link, job, settings, stop, outcome).await;
    match removal {
        Some(removal) => removal.finish().await,
        // The result went out early, and the run still has its exports to make.
        None => {
            let (outcome, removal) = run.await;
            if let Some(error) = outcome.error {
                tracing::warn!("the JSON plan was not delivered: {error}");
            }
            removal.finish().await;
        }
    }
    reported
}

async fn report(
    link: &Link,
    job: &Job,
    settings: &Settings,
    stop: &Stop,
    outcome: Outcome,
) -> Result<()> {
    telemetry::gauge("status.busy", 0);
    let mut report = heartbeat::report(job, outcome.status);
    report.error.clone_from(&outcome.error);
    report.data.changes = outcome.changes;
    report.data.state_incomplete = outcome.state_incomplete;
    let journal_incomplete =
        outcome.state_incomplete && rescued::has_journal(&settings.rescue_dir, &job.run_id);
    let delivered =
        stop.unless_out_of_time(link.deliver(report, journal_incomplete)).await.flatten();
    match (delivered.explain("cannot report the job's result"), outcome.error) {
        (Ok(()), _) => {
            tracing::info!(status = ?outcome.status, "the job's result is delivered");
            Ok(())
        }
        (Err(problem), None) => {
            Err(problem.hint("the job itself finished, and any state that it wrote is stored"))
        }
        (Err(problem), Some(error)) => {
            Err(Problem::new(format!("{}; the result was: {error}", problem.message())))
        }
    }
}

/// A claimed job cannot be handed back, so one that cannot be run is reported as failed.
async fn decline(link: &Link, bad: BadJob) -> Result<()> {
    let problem = Problem::new(format!("cannot run the control plane's job: {bad}"))
        .hint("send only plan and apply jobs to this pool, from a control plane that speaks the agent protocol");
    let kind = bad.kind.unwrap_or_else(|| "plan".to_owned());
    let data = JobReportData {
        run_id: bad.run_id,
        operation: kind.clone(),
        fencing_token: bad.fencing_token,
        ..Default::default()
    };
    let report =
        JobReport { kind, status: JobStatus::Errored, error: Some(problem.to_string()), data };
    match link.deliver(report, false).await {
        Ok(()) => Err(problem),
        Err(unheard) => {
            Err(problem.also(format_args!("nor could that be reported: {}", unheard.message())))
        }
    }
}
