//! What a person can do to a run once it is queued.

use crate::protocol::{Phase, Signal};
use crate::server::authz::{Action, Principal};
use crate::server::model::{Event, Run};

#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum RunAction {
    Apply,
    Discard,
    Cancel,
    ForceCancel,
}

impl RunAction {
    pub const ALL: [Self; 4] = [Self::Apply, Self::Discard, Self::Cancel, Self::ForceCancel];

    pub fn name(self) -> &'static str {
        self.into()
    }

    /// What a route asks of everybody, before it knows the run.
    pub fn least_needed(self) -> Action {
        match self {
            Self::Discard | Self::Cancel => Action::WithdrawRun,
            Self::Apply => Action::ApplyRun,
            Self::ForceCancel => Action::ForceCancelRun,
        }
    }

    /// Who may only plan may withdraw their own run, until it has been confirmed and passed the gate.
    pub fn needed_on(self, run: &Run, principal: &Principal) -> Action {
        let is_confirmed = run.life.phase == Phase::Apply && !run.life.is_parked();
        let may_withdraw =
            principal.is(&run.created_by) && (!is_confirmed || run.life.status.is_final());
        match self.least_needed() {
            Action::WithdrawRun if !may_withdraw => Action::StopRun,
            action => action,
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
