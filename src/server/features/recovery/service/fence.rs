//! Stops the agent of a lost apply, and finds out whether it has ended.

use std::time::Duration;

use crate::dispatch::Condition;
use crate::problem::Problem;
use crate::recovery::Fence;
use crate::server::base::{Context, Result};
use crate::server::features::pools::service::{fleet_of, stop_lost_child};
use crate::server::model::{JobRecord, JobStage};

const INSPECTION_TIMEOUT: Duration = Duration::from_secs(10);

/// Stops the job's Nomad job or process, if the server started one. An agent that is stopped still
/// delivers its state, so the evidence has to be read again afterwards.
pub async fn stop(context: &Context, job: &JobRecord) -> Result<()> {
    let Some(child) = &job.child else { return Ok(()) };
    stop_lost_child(context, &job.pool, child).await
}

pub async fn inspect(context: &Context, job: &JobRecord) -> Fence {
    let ended = |how: String| Fence {
        ended: true,
        running: false,
        detail: format!("its lease is gone, and {how}"),
    };
    let (running, doubt) = match &job.child {
        _ if job.stage == JobStage::Reported => {
            return ended("it has reported the end of its apply".to_owned());
        }
        None => (false, "this server did not start it".to_owned()),
        Some(child) => match condition(context, job, child).await {
            Ok(Condition::Ended(_)) => return ended(format!("{child} has ended")),
            Ok(Condition::Running) => (true, format!("{child} has not been seen to end")),
            Ok(Condition::Starting(reason)) => {
                (true, reason.unwrap_or_else(|| format!("{child} is open")))
            }
            Ok(Condition::Vanished(problem)) | Err(problem) => {
                (false, problem.message().to_owned())
            }
        },
    };
    let detail = format!("its lease is gone, but its end cannot be confirmed: {doubt}");
    Fence { ended: false, running, detail }
}

async fn condition(context: &Context, job: &JobRecord, child: &str) -> Result<Condition, Problem> {
    let fleet = fleet_of(context, &job.pool).await?;
    let answer = tokio::time::timeout(INSPECTION_TIMEOUT, fleet.inspect(child)).await;
    answer.map_err(|_| Problem::new("Nomad did not answer in time"))?
}
