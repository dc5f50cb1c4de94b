//! `outrider run`: the agent's own pipeline, with a folder in place of the control plane.

mod folder;
mod journal_file;
mod placement;
mod recovery;
mod request;
mod state_file;

use std::sync::Arc;
use std::time::Instant;

use futures_util::future::join_all;

use self::folder::Folder;
use crate::logs::{Log, Secrets};
use crate::policy::Findings;
use crate::problem::{Problem, Result};
use crate::protocol::{Job, JobStatus, MAX_LOG_BYTES, Outcome, Phase};
use crate::runner::{self, Context, JobSource, Removal, Settings, Stop};

pub(crate) use self::recovery::Recovery;
pub use self::request::{LocalRun, Stream};

/// Plans, then applies if asked to and there is anything to apply. Returns the last job's outcome.
pub async fn run(
    run: LocalRun,
    settings: &Settings,
    secrets: &Secrets,
    stop: &Stop,
) -> Result<(Phase, Outcome)> {
    let mut removals = Vec::new();
    let result = plan_and_apply(run, settings, secrets, stop, &mut removals).await;
    join_all(removals.into_iter().map(Removal::finish)).await;
    result
}

async fn plan_and_apply(
    run: LocalRun,
    settings: &Settings,
    secrets: &Secrets,
    stop: &Stop,
    removals: &mut Vec<Removal>,
) -> Result<(Phase, Outcome)> {
    let started = Instant::now();
    let source = Folder::open(&run, settings)?;
    let mut execute = async |job: Job| -> Result<(Phase, Outcome)> {
        let (log, shipper) =
            Log::start(&settings.work_dir(), secrets.clone(), Arc::new(run.log_to), MAX_LOG_BYTES)?;
        if job.phase == Phase::Apply {
            log.line("");
        }
        let context = Context { job: &job, home: &source, settings, log: &log, secrets, stop };
        let (outcome, removal) = runner::run_to_result(context).await;
        removals.push(removal);
        let outcome = match source.findings.get().filter(|_| job.phase == Phase::Plan) {
            Some(findings) => judged(outcome, findings, run.apply, &log),
            None => outcome,
        };
        // A closed output, as after `| head`, does not fail the run.
        let _ = shipper.finish().await;
        Ok((job.phase, outcome))
    };

    let (phase, planned) = execute(Job { phase: Phase::Plan, ..run.job.clone() }).await?;
    let has_effect = planned.changes.has_changes || planned.changes.updates_state;
    if !run.apply || planned.status != JobStatus::Finished || !has_effect {
        return Ok((phase, planned));
    }
    let timeout = run.job.timeout.saturating_sub(started.elapsed());
    source.begin_journal(&run.job.run_id, settings);
    let applied =
        execute(Job { phase: Phase::Apply, timeout, policies: None, ..run.job.clone() }).await;
    // An apply that fails before its engine starts has no final state, and nothing to recover.
    if !applied.as_ref().is_ok_and(|(_, outcome)| outcome.state_incomplete) {
        source.discard_journal().await;
    }
    applied
}

/// Logs the findings, and fails the plan if they would keep a server from applying it.
fn judged(planned: Outcome, findings: &Findings, is_to_apply: bool, log: &Log) -> Outcome {
    log.line(&format!("\n{}", findings.text().trim_end()));
    let counts = findings.counts();
    let problem = if counts.blocks() {
        Problem::new(format!("the plan does not pass its policies: {counts}"))
    } else if is_to_apply && counts.needs_approval > 0 {
        Problem::new("a policy asks for approval, which a local run cannot get")
            .hint("nothing was applied; submit the run to a server")
    } else {
        return planned;
    };
    log.line(&format!("\nerror: {problem}"));
    if planned.status == JobStatus::Finished {
        Outcome { changes: planned.changes, ..Outcome::errored(&problem) }
    } else {
        planned
    }
}
