//! Waits for the servers or the proxy to be replaced, and gives up as soon as a new task fails.

use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::tasks::{Allocation, PAUSE, Registered, allocations};
use crate::nomad::{ClientStatus, Nomad};
use crate::problem::{Problem, Result};

/// As long as Nomad waits for a deployment's progress.
const PATIENCE: Duration = Duration::from_secs(10 * 60);
/// One restart may be bad luck.
const MAX_RESTARTS: u64 = 1;

/// Returns when all of the job's tasks are of its present version, and healthy.
pub async fn await_healthy(job: &Registered<'_>) -> Result<()> {
    let Registered { nomad, id, .. } = job;
    let specification: Value = nomad.find(&format!("/v1/job/{id}")).await?.unwrap_or_default();
    let version = specification["Version"].as_u64().unwrap_or_default();
    let count = specification["TaskGroups"][0]["Count"].as_u64().unwrap_or(1) as usize;
    let (is_service, deadline) = (specification["Type"] == "service", Instant::now() + PATIENCE);
    loop {
        let is_evaluated = job.is_evaluated().await?;
        let all = allocations(nomad, id).await?;
        let new = || all.iter().filter(|it| it.create_index > job.since);
        let has_failed = |it: &&Allocation| {
            it.client_status == ClientStatus::Failed || it.restarts() > MAX_RESTARTS
        };
        if let Some(failed) = new().find(has_failed) {
            return Err(failed.explain(nomad).await.within(format_args!("{id} does not start")));
        }
        let live: Vec<_> = all.iter().filter(|it| it.is_live()).collect();
        // A system job is left out of the nodes that it does not fit.
        if (is_service || live.is_empty())
            && let Some(problem) = job.placement_failure().await?
        {
            return Err(problem);
        }
        let deployment: Value =
            nomad.find(&format!("/v1/job/{id}/deployment")).await?.unwrap_or_default();
        let status = deployment["Status"]
            .as_str()
            .filter(|_| is_service && deployment["JobVersion"] == version);
        let is_current = |it: &&Allocation| {
            it.job_version == version && it.client_status == ClientStatus::Running
        };
        let is_settled = matches!(status, None | Some("successful"));
        if is_evaluated && is_settled && live.len() >= count && live.iter().all(is_current) {
            return Ok(());
        }
        if matches!(status, Some("failed" | "cancelled")) || Instant::now() > deadline {
            let look = format!("see `nomad job status -namespace {} {id}`", nomad.namespace());
            let problem = match new().next() {
                Some(allocation) => allocation.explain(nomad).await,
                None => Problem::new("none of its tasks has started").hint(look),
            };
            return Err(problem.within(format_args!("{id} has not become healthy")));
        }
        sleep(PAUSE).await;
    }
}

pub async fn await_stopped(nomad: &Nomad, job: &str) -> Result<()> {
    while allocations(nomad, job).await?.iter().any(Allocation::is_live) {
        sleep(PAUSE).await;
    }
    Ok(())
}
