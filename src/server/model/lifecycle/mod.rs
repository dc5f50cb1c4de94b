//! A run's life cycle, as one pure function. The caller stores the new state and performs the
//! effects in one transaction.

mod gate;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

pub use self::gate::{Gate, Verdict};
use crate::protocol::{JobStatus, Phase, Signal};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    Pending,
    PlanQueued,
    Planning,
    Planned,
    PlannedAndSaved,
    Confirmed,
    ApplyQueued,
    Applying,
    Applied,
    PlannedAndFinished,
    Discarded,
    Canceled,
    Errored,
}

impl Status {
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    pub fn is_final(self) -> bool {
        use Status::*;
        matches!(self, Applied | PlannedAndFinished | Discarded | Canceled | Errored)
    }

    pub fn awaits_confirmation(self) -> bool {
        matches!(self, Self::Planned | Self::PlannedAndSaved)
    }

    pub fn is_discardable(self) -> bool {
        self == Self::Pending || self.awaits_confirmation()
    }

    pub fn awaits_turn(self) -> bool {
        matches!(self, Self::Pending | Self::Confirmed)
    }

    fn has_job(self) -> bool {
        matches!(self, Self::PlanQueued | Self::Planning | Self::ApplyQueued | Self::Applying)
    }
}

/// What becomes of a plan with changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// The plan can never be applied, and never holds the workspace.
    Speculative,
    /// The plan waits for confirmation without holding the workspace, so it may go stale.
    Saved,
    /// The plan holds the workspace while it waits for confirmation.
    Interactive,
    AutoApply,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunState {
    pub mode: Mode,
    pub status: Status,
    /// The phase becomes `Apply` as soon as there is a plan that could be applied.
    pub phase: Phase,
    pub holds_lock: bool,
    /// How many agents one phase may use up, and how many this one has lost.
    pub attempts: u32,
    pub agents_lost: u32,
    /// What the agent is being asked to do.
    pub signal: Option<Signal>,
    /// The plan has no changes, and is applied unasked for the sake of the state. A CLI leaves when
    /// such a plan's log ends, so that log stays open until the run has ended.
    #[serde(default)]
    pub only_updates_state: bool,
    /// The apply's journal holds results that the stored state lacks, or may hold some.
    #[serde(default)]
    pub journal_is_ahead: bool,
    /// The plan must not begin before runs of other workspaces have ended. The run still takes the
    /// lock when its turn comes, so that no later run overtakes it.
    #[serde(default)]
    pub awaits_sources: bool,
    /// A confirmed plan is applied only once this is open.
    #[serde(default)]
    pub gate: Gate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// It is the run's turn. `stale` says that the state has changed since its plan began.
    TurnCame {
        stale: bool,
    },
    /// The runs of other workspaces that this one waits for have ended: all well, or one badly.
    SourcesEnded {
        well: bool,
    },
    Claimed,
    Reported {
        status: JobStatus,
        has_changes: bool,
        state_incomplete: bool,
    },
    /// The plan has ended well, without changes, and its state is to be stored.
    ReportedStateUpdate,
    /// The agent died, fell silent or left without a result.
    AgentLost,
    TicketExpired,
    /// The job cannot be launched, or was not placed in time.
    NeverStarted,
    /// The job went on past its timeout.
    Overran,
    /// The CLI that was to ask for confirmation has gone.
    Abandoned,
    /// The policies have been evaluated. This and the next two move the gate, and not the status.
    Judged {
        passed: bool,
    },
    /// A person has let the plan pass in spite of its policies.
    Overridden,
    ApprovalsCounted {
        suffice: bool,
    },
    Confirm,
    Discard,
    Stop(Signal),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Void the job's ticket and lease.
    EndJob,
    /// Queue a new job.
    Dispatch(Phase),
    Lock,
    Unlock,
    /// Tell the user which resources may exist outside the state.
    ListUntrackedResources,
    /// Leave the workspace locked until a person has looked.
    Strand,
    CloseLog(Phase),
}

/// The event means nothing in this status, and changes nothing.
#[derive(Debug, PartialEq, Eq)]
pub struct Refused;

impl RunState {
    pub fn new(mode: Mode, attempts: u32) -> Self {
        Self {
            mode,
            status: Status::Pending,
            phase: Phase::Plan,
            holds_lock: false,
            attempts,
            agents_lost: 0,
            signal: None,
            only_updates_state: false,
            journal_is_ahead: false,
            awaits_sources: false,
            gate: Gate::default(),
        }
    }

    /// Whether the run has to wait for its workspace to be free.
    pub fn queues(self) -> bool {
        let may_lock = match self.mode {
            Mode::Speculative => false,
            Mode::Saved => self.phase == Phase::Apply,
            Mode::Interactive | Mode::AutoApply => true,
        };
        self.awaits_turn() && may_lock && !self.holds_lock
    }

    /// Whether nothing but its turn stands between the run and its next job.
    pub fn awaits_turn(self) -> bool {
        self.status.awaits_turn() && !self.is_held() && !(self.awaits_sources && self.holds_lock)
    }

    /// Whether there is a plan that may yet be applied, and its apply has not been queued.
    pub fn is_at_gate(self) -> bool {
        self.status.awaits_confirmation() || self.status == Status::Confirmed
    }

    /// Whether the plan is confirmed, and waits for its gate to open.
    pub fn is_held(self) -> bool {
        self.status == Status::Confirmed && !self.gate.is_open()
    }

    /// Whether the plan is neither under way nor free to go on, so that discarding it loses nothing.
    pub fn is_parked(self) -> bool {
        self.status.awaits_confirmation() || self.is_held()
    }

    pub fn has_ended_plan_log(self) -> bool {
        self.status.is_final() || (self.phase == Phase::Apply && !self.only_updates_state)
    }

    pub fn has_ended_log(self, phase: Phase) -> bool {
        self.status.is_final() || (phase == Phase::Plan && self.has_ended_plan_log())
    }

    pub fn was_force_canceled(self) -> bool {
        self.status == Status::Canceled && self.signal == Some(Signal::ForceCancel)
    }

    pub fn accepts(self, event: Event) -> bool {
        step(self, event).is_ok()
    }

    fn queued(self) -> Status {
        match self.phase {
            Phase::Plan => Status::PlanQueued,
            Phase::Apply => Status::ApplyQueued,
        }
    }

    fn after_plan(self, has_changes: bool) -> Status {
        match self.mode {
            _ if self.signal.is_some() => Status::Canceled,
            _ if !has_changes => Status::PlannedAndFinished,
            Mode::Speculative => Status::PlannedAndFinished,
            // Its CLI or pipeline fails here, so the plan makes way for the one that corrects it.
            _ if self.gate.verdict == Verdict::Failed => Status::PlannedAndSaved,
            Mode::Saved => Status::PlannedAndSaved,
            Mode::Interactive => Status::Planned,
            Mode::AutoApply => Status::Confirmed,
        }
    }

    fn after_failure(self) -> Status {
        if self.signal.is_some() { Status::Canceled } else { Status::Errored }
    }
}

/// Returns the gate after `event`, if that is one of the gate's events and comes in time.
fn moved_gate(life: RunState, event: Event) -> Option<Gate> {
    let has_begun = !matches!(life.status, Status::Pending | Status::PlanQueued);
    let verdict = match (life.gate.verdict, event) {
        // A plan that can never be applied is judged too, perhaps after its run has ended.
        (Verdict::Pending, Event::Judged { passed: true }) if has_begun => Verdict::Passed,
        (Verdict::Pending, Event::Judged { passed: false }) if has_begun => Verdict::Failed,
        (Verdict::Failed, Event::Overridden) if life.is_at_gate() => Verdict::Overridden,
        (_, Event::ApprovalsCounted { suffice }) if life.is_at_gate() => {
            return Some(Gate { lacks_approvals: !suffice, ..life.gate });
        }
        _ => return None,
    };
    Some(Gate { verdict, ..life.gate })
}

/// Returns the state after `event`, and the effects to perform in order.
pub fn step(before: RunState, event: Event) -> Result<(RunState, Vec<Effect>), Refused> {
    use Status::*;
    if let Some(gate) = moved_gate(before, event) {
        return Ok((RunState { gate, ..before }, Vec::new()));
    }
    let mut life = before;
    let mut state_in_doubt = false;
    life.status = match (before.status, event) {
        (Confirmed, Event::TurnCame { stale: true }) => Errored,
        (Pending, Event::TurnCame { .. }) if before.awaits_sources => Pending,
        (Pending, Event::SourcesEnded { well }) if before.awaits_sources => {
            life.awaits_sources = false;
            if well { Pending } else { Errored }
        }
        // This is the only way to an apply.
        (_, Event::TurnCame { .. }) if before.awaits_turn() => before.queued(),
        (PlanQueued, Event::Claimed) => Planning,
        // From here on the plan is spent: no arm leads back.
        (ApplyQueued, Event::Claimed) => Applying,

        (Planning | Applying, Event::Reported { status, has_changes, state_incomplete }) => {
            state_in_doubt = state_incomplete && before.status == Applying;
            match status {
                JobStatus::Running => return Err(Refused),
                JobStatus::Finished if before.status == Planning => before.after_plan(has_changes),
                JobStatus::Finished if !state_in_doubt => Applied,
                JobStatus::Finished => Errored,
                // The agent could not deliver its state, which no cancel excuses.
                JobStatus::Errored if state_in_doubt => Errored,
                JobStatus::Errored => before.after_failure(),
                JobStatus::Canceled => Canceled,
            }
        }
        (Planning, Event::ReportedStateUpdate) => match before.after_plan(true) {
            Planned | Confirmed => {
                life.only_updates_state = true;
                Confirmed
            }
            status => status,
        },
        (Applying, Event::AgentLost | Event::Overran) => {
            state_in_doubt = true;
            Errored
        }
        (PlanQueued | Planning | ApplyQueued, Event::AgentLost) => {
            life.agents_lost += 1;
            let retry = before.signal.is_none() && life.agents_lost < life.attempts;
            if retry { before.queued() } else { before.after_failure() }
        }
        (Planning, Event::Overran) => before.after_failure(),
        (PlanQueued | ApplyQueued, Event::TicketExpired) => before.status,
        (PlanQueued | ApplyQueued, Event::NeverStarted) => Errored,

        (Planned, Event::Abandoned) => PlannedAndSaved,
        (Planned | PlannedAndSaved, Event::Confirm) => Confirmed,
        (status, Event::Discard) if status.is_discardable() => Discarded,
        // A CLI that has confirmed would take `Discarded` for success.
        (Confirmed, Event::Discard) if before.is_held() => Canceled,
        (Pending | PlanQueued | Confirmed | ApplyQueued, Event::Stop(_)) => Canceled,
        (Planning | Applying, Event::Stop(signal)) => {
            life.signal = before.signal.max(Some(signal));
            before.status
        }
        _ => return Err(Refused),
    };

    let mut effects = Vec::new();
    if before.status.has_job() && !matches!(life.status, Planning | Applying) {
        effects.push(Effect::EndJob);
    }
    if before.phase == Phase::Plan && matches!(life.status, Planned | PlannedAndSaved | Confirmed) {
        (life.phase, life.agents_lost) = (Phase::Apply, 0);
    }
    if life.status == PlanQueued {
        life.gate = life.gate.for_new_plan();
    }
    if life.status == PlannedAndSaved && life.mode != Mode::Saved {
        (life.mode, life.holds_lock) = (Mode::Saved, false);
        effects.push(Effect::Unlock);
    }
    if matches!(event, Event::TurnCame { .. }) && before.queues() && !life.status.is_final() {
        life.holds_lock = true;
        effects.push(Effect::Lock);
    }
    if matches!(life.status, PlanQueued | ApplyQueued) {
        effects.push(Effect::Dispatch(life.phase));
    }
    if state_in_doubt {
        effects.push(Effect::ListUntrackedResources);
    }
    if life.status.is_final() {
        // Whoever force-cancels has already chosen to go on without the last of the state, but not
        // to lose what the journal can restore.
        let strands = state_in_doubt && (!life.was_force_canceled() || life.journal_is_ahead);
        if std::mem::take(&mut life.holds_lock) {
            effects.push(if strands { Effect::Strand } else { Effect::Unlock });
        }
        if life.phase == Phase::Apply {
            effects.push(Effect::CloseLog(Phase::Apply));
        }
    }
    if life.has_ended_plan_log() && !before.has_ended_plan_log() {
        effects.push(Effect::CloseLog(Phase::Plan));
    }
    Ok((life, effects))
}
