use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use super::*;

const ATTEMPTS: u32 = 3;
const MODES: [Mode; 4] = [Mode::Speculative, Mode::Saved, Mode::Interactive, Mode::AutoApply];

fn reported(status: JobStatus, has_changes: bool, state_incomplete: bool) -> Event {
    Event::Reported { status, has_changes, state_incomplete }
}

/// Every event, with those that move a run forward repeated, so that many runs get to apply.
fn any_event() -> impl Strategy<Value = Event> {
    let forward = [
        Event::TurnCame { stale: false },
        Event::Claimed,
        reported(JobStatus::Finished, true, false),
        Event::Confirm,
        Event::SourcesEnded { well: true },
        Event::Judged { passed: true },
        Event::ApprovalsCounted { suffice: true },
    ];
    let setbacks = vec![
        Event::TurnCame { stale: true },
        Event::AgentLost,
        Event::TicketExpired,
        Event::NeverStarted,
        Event::Overran,
        Event::ReportedStateUpdate,
        Event::Abandoned,
        Event::SourcesEnded { well: false },
        Event::Judged { passed: false },
        Event::Overridden,
        Event::ApprovalsCounted { suffice: false },
        Event::Discard,
        Event::Stop(Signal::Cancel),
        Event::Stop(Signal::ForceCancel),
    ];
    let statuses =
        vec![JobStatus::Running, JobStatus::Finished, JobStatus::Errored, JobStatus::Canceled];
    prop_oneof![
        10 => select(forward.to_vec()),
        4 => select(setbacks),
        1 => (select(statuses), any::<bool>(), any::<bool>()).prop_map(|(a, b, c)| reported(a, b, c)),
    ]
}

/// One run as the effects alone describe it.
struct Observed {
    life: RunState,
    job: Option<Phase>,
    claims: Vec<Phase>,
    closed_logs: Vec<Phase>,
    confirmed: bool,
    has_policies: bool,
    /// The plan that was made last has passed its policies, or someone has overridden them.
    cleared: bool,
    lacks_approvals: bool,
    awaits_sources: bool,
    stopped: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Holder {
    Nobody,
    Run(usize),
    Stranded,
}

/// Several runs of one workspace.
struct World {
    runs: Vec<Observed>,
    lock: Holder,
}

impl World {
    fn new(modes: &[Mode], has_policies: bool) -> Self {
        let verdict = if has_policies { Verdict::Pending } else { Verdict::NoPolicies };
        let gate = Gate { verdict, lacks_approvals: false };
        let observe = |&mode| Observed {
            life: RunState { gate, ..RunState::new(mode, ATTEMPTS) },
            job: None,
            claims: Vec::new(),
            closed_logs: Vec::new(),
            confirmed: mode == Mode::AutoApply,
            has_policies,
            cleared: false,
            awaits_sources: false,
            lacks_approvals: false,
            stopped: false,
        };
        Self { runs: modes.iter().map(observe).collect(), lock: Holder::Nobody }
    }

    fn fire(&mut self, index: usize, event: Event) {
        let run = &mut self.runs[index];
        let before = run.life;
        if matches!(event, Event::TurnCame { .. }) && before.queues() && self.lock != Holder::Nobody
        {
            return;
        }
        let Ok((life, effects)) = step(before, event) else { return };
        let is_late_verdict = matches!(event, Event::Judged { .. }) && life.status == before.status;
        assert!(
            !before.status.is_final() || is_late_verdict,
            "a run that had ended took {event:?}"
        );
        run.life = life;
        run.confirmed |= event == Event::Confirm || life.only_updates_state;
        run.cleared |= matches!(event, Event::Judged { passed: true } | Event::Overridden);
        if let Event::ApprovalsCounted { suffice } = event {
            run.lacks_approvals = !suffice;
        }
        run.awaits_sources &= event != Event::SourcesEnded { well: true };
        run.stopped |= matches!(event, Event::Stop(_) | Event::Discard);
        if event == Event::Claimed {
            run.claims.push(run.job.expect("claimed without a job"));
        }
        for &effect in &effects {
            match effect {
                Effect::EndJob => assert!(run.job.take().is_some()),
                Effect::Dispatch(phase) => {
                    assert_eq!(run.job.replace(phase), None, "two jobs at once");
                    assert!(!run.awaits_sources, "began before its sources had ended well");
                    assert!(!run.stopped && !run.claims.contains(&Phase::Apply));
                    if phase == Phase::Apply {
                        assert!(run.confirmed && life.mode != Mode::Speculative);
                        assert!(run.cleared || !run.has_policies, "applied past its policies");
                        assert!(!run.lacks_approvals, "applied without its approvals");
                        assert_ne!(event, Event::TurnCame { stale: true });
                        assert_eq!(self.lock, Holder::Run(index));
                    } else {
                        run.cleared = false;
                    }
                }
                Effect::Lock => {
                    assert_eq!(self.lock, Holder::Nobody);
                    assert_ne!(life.mode, Mode::Speculative);
                    self.lock = Holder::Run(index);
                }
                Effect::Unlock | Effect::Strand => {
                    assert_eq!(self.lock, Holder::Run(index));
                    let stranded = effect == Effect::Strand;
                    self.lock = if stranded { Holder::Stranded } else { Holder::Nobody };
                }
                Effect::ListUntrackedResources => assert!(!run.closed_logs.contains(&Phase::Apply)),
                Effect::CloseLog(phase) => {
                    assert!(!run.closed_logs.contains(&phase));
                    run.closed_logs.push(phase);
                }
            }
        }
        let state_in_doubt = before.status == Status::Applying
            && matches!(
                event,
                Event::AgentLost | Event::Overran | Event::Reported { state_incomplete: true, .. }
            );
        let forced = life.signal == Some(Signal::ForceCancel)
            && matches!(event, Event::Reported { .. })
            && life.status == Status::Canceled;
        assert_eq!(effects.contains(&Effect::ListUntrackedResources), state_in_doubt);
        assert_eq!(effects.contains(&Effect::Strand), state_in_doubt && !forced);
        assert_eq!(run.job.is_some(), life.status.has_job());
        assert_eq!(life.holds_lock, self.lock == Holder::Run(index));
        assert_eq!(life.status.is_final(), run.closed_logs.contains(&life.phase));
        assert_eq!(life.has_ended_plan_log(), run.closed_logs.contains(&Phase::Plan));
        assert!(life.signal >= before.signal);
        let claims = |phase| run.claims.iter().filter(|&&claimed| claimed == phase).count();
        assert!(claims(Phase::Apply) <= 1 && claims(Phase::Plan) <= ATTEMPTS as usize);
    }

    /// What happens when every agent and user walks away, and only deadlines pass.
    fn let_time_pass(&mut self) {
        let deadlines = [Event::AgentLost, Event::NeverStarted, Event::Discard];
        for _ in 0..self.runs.len() * 2 {
            for index in 0..self.runs.len() {
                if self.lock == Holder::Stranded {
                    self.lock = Holder::Nobody;
                }
                self.fire(index, Event::TurnCame { stale: false });
                deadlines.into_iter().for_each(|event| self.fire(index, event));
            }
        }
    }
}

proptest! {
    #![proptest_config(Config {
        cases: 2000,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn no_order_of_events_applies_twice_or_past_the_gate_or_leaves_a_run_stuck(
        has_policies in any::<bool>(),
        awaits_sources in any::<bool>(),
        modes in prop::collection::vec(select(MODES.to_vec()), 3),
        events in prop::collection::vec((0..3usize, any_event()), 0..200),
    ) {
        let mut world = World::new(&modes, has_policies);
        (world.runs[0].life.awaits_sources, world.runs[0].awaits_sources) = (awaits_sources, awaits_sources);
        for (index, event) in events {
            world.fire(index, event);
        }
        world.let_time_pass();
        prop_assert!(world.runs.iter().all(|run| run.life.status.is_final()));
        prop_assert!(!matches!(world.lock, Holder::Run(_)));
    }
}

#[test]
fn each_mode_takes_a_plan_with_changes_as_far_as_it_may() {
    let ends =
        [Status::PlannedAndFinished, Status::PlannedAndSaved, Status::Planned, Status::Applied];
    for (mode, end) in MODES.into_iter().zip(ends) {
        let mut world = World::new(&[mode], false);
        for _phase in 0..2 {
            world.fire(0, Event::TurnCame { stale: false });
            world.fire(0, Event::Claimed);
            world.fire(0, reported(JobStatus::Finished, true, false));
        }
        assert_eq!(world.runs[0].life.status, end);
    }
}

#[test]
fn every_mode_waits_at_the_gate_until_both_policies_and_approvals_open_it() {
    let turn = Event::TurnCame { stale: false };
    for mode in [Mode::Saved, Mode::Interactive, Mode::AutoApply] {
        for plan in [reported(JobStatus::Finished, true, false), Event::ReportedStateUpdate] {
            let mut world = World::new(&[mode], true);
            let closed = [
                turn,
                Event::Claimed,
                plan,
                Event::Confirm,
                Event::Overridden,
                Event::Judged { passed: false },
                Event::Judged { passed: true },
                Event::ApprovalsCounted { suffice: false },
                Event::Overridden,
            ];
            for event in closed {
                world.fire(0, event);
                world.fire(0, turn);
            }
            assert!(world.runs[0].life.is_held(), "{mode:?}");
            world.fire(0, Event::ApprovalsCounted { suffice: true });
            world.fire(0, turn);
            assert_eq!(world.runs[0].life.status, Status::ApplyQueued, "{mode:?}");
        }
    }
}

#[test]
fn a_force_cancel_frees_the_workspace_unless_the_journal_is_ahead() {
    for (journal_is_ahead, effect) in [(false, Effect::Unlock), (true, Effect::Strand)] {
        let applying = RunState {
            status: Status::Applying,
            phase: Phase::Apply,
            holds_lock: true,
            signal: Some(Signal::ForceCancel),
            journal_is_ahead,
            ..RunState::new(Mode::AutoApply, ATTEMPTS)
        };
        let (life, effects) = step(applying, reported(JobStatus::Canceled, false, true)).unwrap();
        assert_eq!(life.status, Status::Canceled);
        assert!(effects.contains(&effect), "{effects:?}");
    }
}
