//! Keeps the lease while a job runs, and passes the control plane's signals on.

use std::time::Duration;

use reqwest::StatusCode;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::link::Link;
use crate::protocol::{Job, JobReport, JobReportData, JobStatus, Signal};
use crate::runner::{Stop, StopReason};

/// The least time between two heartbeats: if the control plane holds each until it has a signal, if
/// it answers at once, and after a failure.
const HELD_INTERVAL: Duration = Duration::from_millis(100);
const UNHELD_INTERVAL: Duration = Duration::from_secs(10);
const RETRY_INTERVAL: Duration = Duration::from_millis(500);

pub fn report(job: &Job, status: JobStatus) -> JobReport {
    let data = JobReportData {
        run_id: Some(job.run_id.clone()),
        operation: job.phase.to_string(),
        fencing_token: job.fencing_token,
        ..JobReportData::default()
    };
    JobReport { kind: job.phase.to_string(), status, error: None, data }
}

/// Sends heartbeats until `work` is done.
pub async fn during<T>(link: &Link, job: &Job, stop: &Stop, work: impl Future<Output = T>) -> T {
    let done = CancellationToken::new();
    let work = async {
        let _done_on_return = done.drop_guard_ref();
        work.await
    };
    let beating = async {
        let beats = beat_until(&done, link, job, stop);
        if link.extended {
            done.run_until_cancelled(beats).await;
        } else {
            // Some control planes let a late heartbeat undo the result, so the last one is waited for.
            let _ = stop.unless_out_of_time(beats).await;
        }
    };
    tokio::join!(work, beating).0
}

async fn beat_until(done: &CancellationToken, link: &Link, job: &Job, stop: &Stop) {
    let mut signal_seen = None;
    loop {
        let sent = Instant::now();
        let pause = match link.beat(report(job, JobStatus::Running), signal_seen).await {
            Ok(signal) => {
                match signal.filter(|_| signal > signal_seen) {
                    Some(Signal::Cancel) => stop.request(StopReason::Canceled),
                    Some(Signal::ForceCancel) => stop.request(StopReason::ForceCanceled),
                    None => {}
                }
                signal_seen = signal_seen.max(signal);
                if link.extended { HELD_INTERVAL } else { UNHELD_INTERVAL }
            }
            Err(error)
                if matches!(
                    error.status,
                    Some(StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::CONFLICT)
                ) =>
            {
                tracing::warn!("the lease is gone: {}", error.problem.message());
                return stop.request(StopReason::Fenced);
            }
            Err(error) => {
                tracing::debug!("a heartbeat failed: {}", error.problem.message());
                error.retry_after().unwrap_or_default().max(RETRY_INTERVAL)
            }
        };
        if done.run_until_cancelled(sleep_until(sent + pause.min(UNHELD_INTERVAL))).await.is_none()
        {
            return;
        }
    }
}
