//! What a person can do to a run once it is queued.

use crate::protocol::{Phase, Signal};
use crate::server::authz::Caller;
use crate::server::model::{Access, Event, Run};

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

    pub fn event(self) -> Event {
        match self {
            Self::Apply => Event::Confirm,
            Self::Discard => Event::Discard,
            Self::Cancel => Event::Stop(Signal::Cancel),
            Self::ForceCancel => Event::Stop(Signal::ForceCancel),
        }
    }
}
