//! Ends whatever has waited too long, so that no run is left hanging.

use std::time::Duration;

use humantime::format_duration;
use jiff::Timestamp;

use crate::protocol::{JobId, Signal};
use crate::server::base::{Context, Result, Topic, woken};
use crate::server::change::Change;
use crate::server::features::agents::queries;
use crate::server::features::runs;
use crate::server::model::{Event, JobStage};

/// Agents that back off through an outage need this long to notice that it is over.
const RECONNECT_GRACE: Duration = Duration::from_secs(7);
const LONGEST_TICK: Duration = Duration::from_secs(1);
const SHORTEST_SLEEP: Duration = Duration::from_millis(100);
const LONGEST_SLEEP: Duration = Duration::from_secs(60 * 60);

/// Enforces deadlines until it is dropped. While jobs are open it ticks, since only a late tick
/// shows that the process was frozen.
pub async fn enforce_deadlines_forever(context: &Context) {
    let lease = context.settings.deadlines.lease;
    let (tick, tolerance) = ((lease / 8).min(LONGEST_TICK), lease / 4);
    let mut wake_ups = context.store.notifier().subscribe(Topic::Queue);
    // When the next pass is due. It is unset after a start or a failed pass, which count as
    // outages.
    let mut expected_by = None;
    loop {
        let now = Timestamp::now();
        let outage = context.store.take_failure() || expected_by.is_none_or(|time| now > time);
        wake_ups.mark_unchanged();
        let pass = enforce_deadlines(context, now, outage).await;
        let idle_for = pass.as_ref().ok().copied().flatten();
        expected_by = pass.is_ok().then(|| now + idle_for.unwrap_or(tick) + tolerance);
        match (pass, idle_for) {
            (Err(_), _) => tokio::time::sleep(LONGEST_TICK).await,
            (_, None) => tokio::time::sleep(tick).await,
            (_, Some(idle)) => drop(woken(&mut wake_ups, tokio::time::Instant::now() + idle).await),
        }
    }
}

/// Makes one pass. If no job is open, it returns how long there will be nothing to do.
async fn enforce_deadlines(
    context: &Context,
    now: Timestamp,
    outage: bool,
) -> Result<Option<Duration>> {
    if outage {
        // Nobody could reach the server, so everyone gets a whole lease to do it now.
        let mut db = context.store.write().await?;
        queries::postpone_jobs(
            &mut db,
            Timestamp::now() + context.settings.deadlines.lease + RECONNECT_GRACE,
        )
        .await?;
        db.commit().await?;
    }
    let mut db = context.store.read();
    // One run that cannot be ended must not keep the others waiting.
    let log_failure = |run, failure| tracing::error!(%run, "cannot enforce a deadline: {failure}");
    for job in queries::jobs_due(&mut db, now).await? {
        expire_job(context, &job.id, now).await.unwrap_or_else(|error| log_failure(job.run, error));
    }
    runs::service::expire_unconfirmed_plans(context, now).await?;
    if queries::has_open_jobs(&mut db).await? {
        return Ok(None);
    }
    let next = runs::service::next_deadline(context).await?.unwrap_or(Timestamp::MAX);
    let idle = Duration::try_from(next.duration_since(now)).unwrap_or_default();
    Ok(Some(idle.clamp(SHORTEST_SLEEP, LONGEST_SLEEP)))
}

async fn expire_job(context: &Context, id: &JobId, now: Timestamp) -> Result<()> {
    let (mut change, job) = Change::of_failing_job(context, id).await?;
    if job.deadline.is_none_or(|deadline| deadline > now) {
        return Ok(());
    }
    let deadlines = &context.settings.deadlines;
    let run = change.db.run(&job.run).await?;
    let (event, cause) = match job.stage {
        JobStage::Ticketed { .. } if run.progress.start_by > Some(now) => {
            let lifetime = format_duration(context.settings.ticket_lifetime());
            (Event::TicketExpired, format!("none used its ticket within {lifetime}"))
        }
        JobStage::Waiting | JobStage::Ticketed { .. } => {
            let waited = format_duration(deadlines.queue_timeout);
            let reason = run.progress.delays.last().map_or("none came", String::as_str);
            let hint = "make room for agents, or raise the server's --queue-timeout";
            let cause = format!("no agent took the {} within {waited}: {reason}", job.phase);
            (Event::NeverStarted, format!("{cause}\nhint: {hint}"))
        }
        _ if job.overran && run.life.signal == Some(Signal::ForceCancel) => {
            (Event::Overran, "the agent did not stop when the run was force-canceled".to_owned())
        }
        _ if job.overran => {
            let timeout = format_duration(context.job_timeout(run.execution.timeout));
            let cause = format!("the {} timed out after {timeout}, and did not stop", job.phase);
            let hint = "raise the workspace's `timeout`, or the server's --job-timeout";
            (Event::Overran, format!("{cause}\nhint: {hint}"))
        }
        _ => {
            let lease = format_duration(deadlines.lease);
            (Event::AgentLost, format!("the agent was lost: it sent no heartbeat for {lease}"))
        }
    };
    change.fire_for(&job, event, &cause).await?;
    change.commit().await.map(drop)
}
