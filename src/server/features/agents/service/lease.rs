//! Handles an agent's status reports: its heartbeats, its result and its exit.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use crate::protocol::{
    AgentStatus, FullStatus, JobId, JobReport, JobStatus, NetworkReport, Phase, Signal,
};
use crate::server::base::{Context, Result, Topic, woken};
use crate::server::change::Change;
use crate::server::features::agents::queries;
use crate::server::features::agents::records::Agent;
use crate::server::features::policies;
use crate::server::model::{
    Event, JobRecord, JobStage, Mode, Run, TimelineEvent, When, lease_gone, require_lease,
};

const CANCELED: &str = "The run was canceled.";
const CANNOT_EXCLUDE: &str = "the agent does not know `exclude-addrs`, and planned without it\n\
                              hint: upgrade the agent";
const MAX_ERROR_CHARS: usize = 16 << 10;
/// How far back from its end a log is searched for an error that the agent reports.
const TAIL_BYTES: usize = 256 << 10;

/// Takes a heartbeat, a result or a notice of exit, and returns the signal to act on.
pub async fn report_status(
    context: &Context,
    agent: Agent,
    FullStatus {
        report,
        outrider_journal_incomplete: journal_incomplete,
        outrider_network: network,
    }: FullStatus,
    wait: Duration,
) -> Result<Option<Signal>> {
    let result = report.job.filter(|job| job.status != JobStatus::Running);
    match (&agent.job, result, report.status) {
        (Some(job), Some(result), _) => {
            take_result(context, &agent, job, result, journal_incomplete, network).await?
        }
        (Some(job), None, AgentStatus::Busy) => {
            return take_heartbeat(context, job, report.signal_seen, wait).await;
        }
        _ => {}
    }
    if report.status == AgentStatus::Exited {
        deregister(context, agent).await?;
    }
    Ok(None)
}

async fn take_heartbeat(
    context: &Context,
    id: &JobId,
    seen: Option<Signal>,
    wait: Duration,
) -> Result<Option<Signal>> {
    let lease = context.settings.deadlines.lease;
    let deadline = Instant::now() + wait.min(lease / 3);
    let mut wake_ups = context.store.notifier().subscribe(Topic::Job(id.clone()));
    let mut db = context.store.read();
    let mut job = renew(context, db.job(id).await?).await?;
    loop {
        let signal = match job.stage {
            JobStage::Revoked => return Err(lease_gone()),
            JobStage::Reported => return Ok(None),
            _ => db.run(&job.run).await?.life.signal,
        };
        if signal > seen || !woken(&mut wake_ups, deadline).await {
            return Ok(signal);
        }
        job = db.job(id).await?;
    }
}

/// Extends the lease, or notes that the job has overrun. Returns the job as it then is.
async fn renew(context: &Context, seen: JobRecord) -> Result<JobRecord> {
    let (now, lease) = (Timestamp::now(), context.settings.deadlines.lease);
    let is_in_time = matches!(seen.stage, JobStage::Claimed { until } if now <= until);
    if is_in_time && seen.deadline >= Some(now + lease) {
        return Ok(seen);
    }
    let (mut change, mut job) = Change::of_job(context, &seen.id).await?;
    let JobStage::Claimed { until } = job.stage else { return Ok(job) };
    if change.now <= until {
        job.deadline = job.deadline.max(Some(change.now + lease));
    } else {
        job.overran = true;
    }
    change.db.save_job(&job).await?;
    change.commit().await.map(|_| job)
}

/// Stores a job's result, and moves its run on. A repeated result changes nothing.
async fn take_result(
    context: &Context,
    agent: &Agent,
    id: &JobId,
    mut report: JobReport,
    journal_incomplete: bool,
    network: Option<NetworkReport>,
) -> Result<()> {
    let has_failed = report.status != JobStatus::Finished || report.error.is_some();
    let log_tail = if has_failed { log_tail(context, id).await? } else { Vec::new() };
    let (mut change, job) = if report.data.state_incomplete {
        Change::of_failing_job(context, id).await?
    } else {
        Change::of_job(context, id).await?
    };
    if job.stage == JobStage::Reported || !is_about(&report, &job) {
        return Ok(());
    }
    require_lease(&job)?;
    let mut run = change.db.run(&job.run).await?;
    let (changes, state_incomplete) = (report.data.changes, report.data.state_incomplete);
    let is_planned = job.phase == Phase::Plan && report.status == JobStatus::Finished;
    if is_planned && !run.options.exclude_addrs.is_empty() && !changes.has_exclusions {
        (report.status, report.error) = (JobStatus::Errored, Some(CANNOT_EXCLUDE.into()));
    }
    if is_planned
        && report.status == JobStatus::Finished
        && let Some(error) = policies::service::take_verdict(&mut change, &mut run).await?
    {
        (report.status, report.error) = (JobStatus::Errored, Some(error));
    }
    match job.phase {
        Phase::Plan => run.progress.planned = changes,
        Phase::Apply => run.progress.applied = changes,
    }
    run.progress.network.set(job.phase, network.map(NetworkReport::shortened));
    run.progress.journal_incomplete = state_incomplete && journal_incomplete;
    if job.phase == Phase::Apply && !state_incomplete {
        change.db.delete_journal(&run.id).await?;
    }
    let error = report.error.filter(|error| !error.trim().is_empty());
    run.progress.error = match (error, report.status) {
        (Some(error), _) => Some(error.chars().take(MAX_ERROR_CHARS).collect()),
        (None, _) if state_incomplete => Some("the agent could not save all of the state".into()),
        (None, JobStatus::Errored) => Some("the agent reported a failure, and no cause".into()),
        (None, JobStatus::Canceled) => Some(CANCELED.into()),
        (None, _) if job.phase == Phase::Plan => run.life.signal.map(|_| CANCELED.into()),
        (None, _) => None,
    };
    let cause = run.progress.error.clone().filter(|error| !has_every_line(&log_tail, error));
    let (status, has_changes) = (report.status, changes.has_changes);
    let event = if is_planned && status == JobStatus::Finished && !has_changes {
        // No CLI follows the apply of such a plan.
        run.progress.cli_before_apply = false;
        let rules = change.db.approval_rules_over(&change.workspace).await?;
        after_empty_plan(&run, rules.iter().any(|rule| rule.when == When::Always))
    } else {
        Event::Reported { status, has_changes, state_incomplete }
    };
    // An agent of the base protocol delivers everything before its result.
    let exports_later = job.phase == Phase::Plan
        && run.progress.error.is_none()
        && agent.instance.is_some()
        && !run.has_all_exports();
    run.progress.exporting |= exports_later;
    change.fire(&mut run, event, cause.as_deref()).await?;
    if exports_later {
        change.await_exports(id).await?;
    }
    change.commit().await.map(drop)
}

/// Whether `report` is about `job`. An agent of the base protocol takes job after job, and may
/// repeat the result of an earlier one.
fn is_about(report: &JobReport, job: &JobRecord) -> bool {
    let other_phase = [Phase::Plan, Phase::Apply]
        .into_iter()
        .any(|phase| phase != job.phase && report.kind == phase.as_str());
    report.data.run_id.as_ref().is_none_or(|run| *run == job.run && !other_phase)
}

/// The event for a plan that has ended well, and has no changes.
fn after_empty_plan(run: &Run, needs_approval: bool) -> Event {
    let (mode, is_from_cli) = (run.life.mode, run.from_cli);
    let updates_state = run.progress.planned.updates_state;
    // `apply FILE` fails unless its run can be confirmed.
    let is_kept = run.allow_empty_apply || (mode == Mode::Saved && (is_from_cli || updates_state));
    // By hand, too, `apply` asks no question when nothing changes.
    let is_asked_for = mode == Mode::AutoApply || (is_from_cli && run.creator_may_apply);
    let has_snapshot = run.progress.snapshot.is_some();
    // Nobody is asked to approve an update of the state that the user did not ask for.
    if has_snapshot && updates_state && is_asked_for && !is_kept && !needs_approval {
        return Event::ReportedStateUpdate;
    }
    let has_changes = has_snapshot && is_kept;
    Event::Reported { status: JobStatus::Finished, has_changes, state_incomplete: false }
}

async fn deregister(context: &Context, agent: Agent) -> Result<()> {
    let mut db = context.store.write().await?;
    let mut agent = queries::lock_agent(&mut db, &agent.id).await?.unwrap_or(agent);
    let job = match &agent.job {
        Some(job) => match db.job(job).await {
            // The job's workspace has been deleted.
            Err(failure) if failure.is_refusal() => None,
            found => Some(found?),
        },
        None => None,
    };
    if let Some(job) = &job
        && !agent.exited
    {
        db.add_to_timeline(&job.run, TimelineEvent::AgentExited).await?;
    }
    agent.exited = true;
    queries::save_agent(&mut db, &agent).await?;
    db.announce(Topic::Agent(agent.id.clone()));
    db.commit().await?;
    // Most agents leave after their job has ended, which needs no change to the workspace.
    let Some(job) = job.filter(|job| job.deadline.is_some()) else { return Ok(()) };
    let (mut change, job) = Change::of_failing_job(context, &job.id).await?;
    if job.deadline.is_none() {
        return Ok(());
    }
    change.fire_for(&job, Event::AgentLost, "the agent was lost: it left without a result").await?;
    change.commit().await.map(drop)
}

async fn log_tail(context: &Context, job: &JobId) -> Result<Vec<u8>> {
    let mut db = context.store.read();
    let job = db.job(job).await?;
    let offset = db.log_end(&job.run, job.phase).await?.length.saturating_sub(TAIL_BYTES as u64);
    db.log_bytes(&job.run, job.phase, offset, TAIL_BYTES).await
}

/// Whether `log` has every line of `text`, whatever was put around them.
fn has_every_line(log: &[u8], text: &str) -> bool {
    text.lines().all(|line| memchr::memmem::find(log, line.trim().as_bytes()).is_some())
}
