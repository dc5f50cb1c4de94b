//! What people do to a run once it is queued.

use serde_json::json;

use crate::protocol::{Phase, RunId, Signal};
use crate::server::authz::{Principal, authorize};
use crate::server::base::{Actor, Context, Result, Topic, shortened};
use crate::server::change::Change;
use crate::server::features::runs::actions::RunAction;
use crate::server::model::{Event, JobRecord, Run, TimelineEvent};

pub async fn act_on_run(
    context: &Context,
    principal: &Principal,
    id: &RunId,
    action: RunAction,
    comment: Option<&str>,
) -> Result<()> {
    let (mut change, mut run) = Change::of_run(context, id).await?;
    authorize(principal, action.needed_on(&run, principal), &change.workspace)?;
    let (name, by) = (action.name().to_owned(), Actor::from(principal).name);
    let asked = TimelineEvent::Asked { action: name, by, comment: comment.map(shortened) };
    change.db.add_to_timeline(id, asked).await?;
    match action.event() {
        Event::Confirm => {
            change.fire(&mut run, Event::Confirm, None).await?;
            change.enqueue(&mut run).await?;
        }
        Event::Stop(signal) => stop(&mut change, &mut run, signal).await?,
        event => change.fire(&mut run, event, Some("The run was discarded.")).await?,
    }
    let details = json!({"comment": comment.map(shortened)});
    change.audit(principal, &format!("run.{}", action.name()), id, details).await?;
    change.commit().await.map(drop)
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
