//! What people do to a run once it is queued.

use serde_json::json;

use crate::protocol::{Phase, RunId, Signal};
use crate::server::authz::{Principal, authorize};
use crate::server::base::{Actor, Context, Result, Topic, shortened};
use crate::server::change::Change;
use crate::server::features::runs::actions::RunAction;
use crate::server::model::{Event, JobRecord, Run, Status, TimelineEvent};

pub async fn act_on_run(
    context: &Context,
    principal: &Principal,
    id: &RunId,
    action: RunAction,
    comment: Option<&str>,
) -> Result<()> {
    let (mut change, mut run) = Change::of_run(context, id).await?;
    act(&mut change, principal, &mut run, action, comment).await?;
    change.commit().await.map(drop)
}

/// Confirms a plan within a change.
pub async fn confirm_run(
    change: &mut Change<'_>,
    principal: &Principal,
    run: &mut Run,
    comment: &str,
) -> Result<()> {
    act(change, principal, run, RunAction::Apply, Some(comment)).await
}

/// Ends a run that something newer has replaced, unless it is applying. Returns whether it did.
pub async fn withdraw_run(change: &mut Change<'_>, run: &mut Run, cause: &str) -> Result<bool> {
    let status = run.life.status;
    if status.is_final() || status == Status::Applying || run.life.signal.is_some() {
        return Ok(false);
    }
    run.progress.error = Some(cause.to_owned());
    let (action, by) = (RunAction::Cancel.name().to_owned(), Actor::from(&Principal::Server).name);
    let asked = TimelineEvent::Asked { action, by, comment: Some(cause.to_owned()) };
    change.db.add_to_timeline(&run.id, asked).await?;
    if run.life.accepts(Event::Discard) {
        change.fire(run, Event::Discard, Some(cause)).await?;
    } else {
        stop(change, run, Signal::Cancel).await?;
    }
    change.audit(&Principal::Server, "run.cancel", &run.id, json!({"comment": cause})).await?;
    Ok(true)
}

async fn act(
    change: &mut Change<'_>,
    principal: &Principal,
    run: &mut Run,
    action: RunAction,
    comment: Option<&str>,
) -> Result<()> {
    authorize(principal, action.needed_on(run, principal), &change.workspace)?;
    let (name, by) = (action.name().to_owned(), Actor::from(principal).name);
    let asked = TimelineEvent::Asked { action: name, by, comment: comment.map(shortened) };
    change.db.add_to_timeline(&run.id, asked).await?;
    match action.event() {
        Event::Confirm => {
            change.fire(run, Event::Confirm, None).await?;
            change.enqueue(run).await?;
        }
        Event::Stop(signal) => stop(change, run, signal).await?,
        event => change.fire(run, event, Some("The run was discarded.")).await?,
    }
    let details = json!({"comment": comment.map(shortened)});
    change.audit(principal, &format!("run.{}", action.name()), &run.id, details).await
}

async fn stop(change: &mut Change<'_>, run: &mut Run, signal: Signal) -> Result<()> {
    let job = match &run.progress.job {
        Some(job) => Some(change.db.job(job).await?).filter(JobRecord::is_leased),
        None => None,
    };
    // If an agent has the job, the agent writes the cancel into the log.
    let cause = job.is_none().then_some(match run.life.phase {
        Phase::Plan => "The run was canceled before its plan began.",
        Phase::Apply => "The run was canceled before anything was applied.",
    });
    change.fire(run, Event::Stop(signal), cause).await?;
    if let Some(mut job) = job {
        if signal == Signal::ForceCancel {
            // Letting the lease run out stops even an agent that ignores the signal.
            job.stop_renewing_after(change.now + change.context.settings.deadlines.lease);
            change.db.save_job_progress(&job).await?;
        }
        change.db.announce(Topic::Job(job.id));
    }
    Ok(())
}
