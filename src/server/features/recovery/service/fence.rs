//! Stops the agent of a lost apply, and finds out whether it has ended.

use std::time::Duration;

use super::evidence::Evidence;
use crate::dispatch::Condition;
use crate::problem::Problem;
use crate::recovery::Fence;
use crate::server::base::{Context, Failure, Result};
use crate::server::features::pools::service::fleet_of;
use crate::server::model::{JobRecord, JobStage};

const INSPECTION_TIMEOUT: Duration = Duration::from_secs(10);

/// Stops the job's Nomad job or process, if the server started one. An agent that is stopped still
/// delivers its state, so the evidence has to be read again afterwards.
pub async fn stop(context: &Context, Evidence { job, .. }: &Evidence) -> Result<()> {
    let Some(child) = &job.child else { return Ok(()) };
    let fleet = match fleet_of(context, &job.pool).await {
        // The pool has been deleted, and `inspect` says that nothing is confirmed.
        Err(failure) if failure.is_refusal() => return Ok(()),
        fleet => fleet?,
    };
    fleet.stop(child).await.map_err(|problem| {
        let risk = "may still be applying, and cannot be stopped";
        Failure::conflict(format!("the lost agent {child} {risk}: {problem}"))
    })
}

pub async fn inspect(context: &Context, job: &JobRecord) -> Fence {
    let ended =
        |how: String| Fence { ended: true, detail: format!("its lease is gone, and {how}") };
    let doubt = match &job.child {
        _ if job.stage == JobStage::Reported => {
            return ended("it has reported the end of its apply".to_owned());
        }
        None => "this server did not start it".to_owned(),
        Some(child) => match condition(context, job, child).await {
            Ok(Condition::Ended(_)) => return ended(format!("{child} has ended")),
            Ok(Condition::Running) => format!("{child} has not been seen to end"),
            Ok(Condition::Starting(reason)) => reason.unwrap_or_else(|| format!("{child} is open")),
            Ok(Condition::Vanished(problem)) | Err(problem) => problem.message().to_owned(),
        },
    };
    let detail = format!("its lease is gone, but its end cannot be confirmed: {doubt}");
    Fence { ended: false, detail }
}

async fn condition(context: &Context, job: &JobRecord, child: &str) -> Result<Condition, Problem> {
    let fleet = fleet_of(context, &job.pool).await?;
    let answer = tokio::time::timeout(INSPECTION_TIMEOUT, fleet.inspect(child)).await;
    answer.map_err(|_| Problem::new("Nomad did not answer in time"))?
}
