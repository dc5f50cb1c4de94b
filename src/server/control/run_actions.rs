//! What people do to a run once it is queued.

use serde_json::json;

use super::change::Change;
use super::text::shortened;
use super::{Caller, Control};
use crate::protocol::{Phase, RunId, Signal};
use crate::server::failure::Result;
use crate::server::notifier::Topic;
use crate::server::runs::Event;
use crate::server::store::{Access, Actor, Happening, JobRecord, Run};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RunAction {
    Apply,
    Discard,
    Cancel,
    ForceCancel,
}

impl RunAction {
    pub const ALL: [Self; 4] = [Self::Apply, Self::Discard, Self::Cancel, Self::ForceCancel];

    pub fn name(self) -> &'static str {
        match self {
            Self::Apply => "apply",
            Self::Discard => "discard",
            Self::Cancel => "cancel",
            Self::ForceCancel => "force-cancel",
        }
    }

    pub fn least_right(self) -> Access {
        match self {
            Self::Discard | Self::Cancel => Access::Plan,
            Self::Apply => Access::Apply,
            Self::ForceCancel => Access::Admin,
        }
    }

    /// Who may only plan may withdraw their own run, until it has been confirmed.
    pub fn right_for(self, run: &Run, caller: &Caller) -> Access {
        let is_confirmed = run.life.phase == Phase::Apply && !run.life.status.awaits_confirmation();
        match caller.is(&run.created_by) && (!is_confirmed || run.life.status.is_final()) {
            true => self.least_right(),
            false => self.least_right().max(Access::Apply),
        }
    }

    /// Whether the run's status allows it.
    pub fn suits(self, run: &Run) -> bool {
        run.life.accepts(self.event())
    }

    fn event(self) -> Event {
        match self {
            Self::Apply => Event::Confirm,
            Self::Discard => Event::Discard,
            Self::Cancel => Event::Stop(Signal::Cancel),
            Self::ForceCancel => Event::Stop(Signal::ForceCancel),
        }
    }
}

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
