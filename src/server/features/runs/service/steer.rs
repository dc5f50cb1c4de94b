//! What people do to a run once it is queued.

use serde_json::json;

use crate::protocol::{Phase, RunId, Signal};
use crate::server::authz::Caller;
use crate::server::base::{Actor, Control, Result, Topic, shortened};
use crate::server::change::Change;
use crate::server::features::runs::actions::RunAction;
use crate::server::model::{Event, Happening, JobRecord, Run};

impl Control {
    pub async fn act_on_run(
        &self,
        caller: &Caller,
        id: &RunId,
        action: RunAction,
        comment: Option<&str>,
    ) -> Result<()> {
        let (mut change, mut run) = self.change_run(id).await?;
        caller.require(action.right_for(&run, caller), &change.workspace.name)?;
        let (name, by) = (action.name().to_owned(), Actor::from(caller).name);
        let asked = Happening::Asked { action: name, by, comment: comment.map(shortened) };
        change.db.add_moment(id, asked).await?;
        match action.event() {
            Event::Confirm => {
                change.fire(&mut run, Event::Confirm, None).await?;
                change.enqueue(&mut run).await?;
            }
            Event::Stop(signal) => change.stop(&mut run, signal).await?,
            event => change.fire(&mut run, event, Some("The run was discarded.")).await?,
        }
        let details = json!({"comment": comment.map(shortened)});
        change.audit(caller, &format!("run.{}", action.name()), id, details).await?;
        change.commit().await.map(drop)
    }
}

impl Change<'_> {
    async fn stop(&mut self, run: &mut Run, signal: Signal) -> Result<()> {
        let job = match &run.progress.job {
            Some(job) => Some(self.db.job(job).await?).filter(JobRecord::is_leased),
            None => None,
        };
        // While an agent writes the log, it is the one to speak of the cancel.
        let cause = job.is_none().then_some(match run.life.phase {
            Phase::Plan => "The run was canceled before its plan began.",
            Phase::Apply => "The run was canceled before anything was applied.",
        });
        self.fire(run, Event::Stop(signal), cause).await?;
        if let Some(mut job) = job {
            if signal == Signal::ForceCancel {
                // It takes effect even on an agent that does not listen.
                job.stop_renewing_after(self.now + self.control.settings.deadlines.lease);
                self.db.save_job_progress(&job).await?;
            }
            self.db.announce(Topic::Job(job.id));
        }
        Ok(())
    }
}
