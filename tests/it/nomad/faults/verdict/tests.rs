//! A verdict without violations means something only if each check can fail.

use super::*;
use crate::nomad::faults::ledger::Entry;
use crate::nomad::faults::stage::Task;
use crate::nomad::faults::users::Run;

/// An apply that was killed at 10 s, with `old` finished and saved, and `new` under way.
fn killed_apply() -> (Evidence, Vec<Incident>) {
    let entry = |begun, finished| Entry { begun: vec![begun], finished };
    let evidence = Evidence {
        run: Run { id: "run-1".into(), engine: "terraform", ..Run::default() },
        ledger: [("old".into(), entry(7000, Some(8000))), ("new".into(), entry(9500, None))].into(),
        ended: true,
        error: "terraform_data.new (begun), terraform_data.old (created)".into(),
        lock: Some("the agent of run-1 was lost".into()),
        versions: 1,
        current: ["old".into()].into(),
        ..Evidence::default()
    };
    let agent = Task { pid: 0, allocation: String::new(), job: "a/dispatch-run-1.apply.".into() };
    let (fault, during) = (Fault::KillAgent, 10_000..10_000);
    (evidence, vec![Incident { fault, during, struck: vec![agent], killed: true, overload: 1.0 }])
}

#[test]
fn each_broken_promise_is_a_violation() {
    type Damage = fn(&mut Evidence, &mut Vec<Incident>);
    let cases: [(&str, Damage); 12] = [
        ("applied 2 times", |run, _| run.ledger.get_mut("old").unwrap().begun.push(9000)),
        ("has not ended", |run, _| run.ended = false),
        ("but not all of it", |run, _| run.applied = true),
        ("without saying why", |run, _| run.error.clear()),
        ("does not name the run", |run, _| run.lock = Some(String::new())),
        ("is free, although", |run, _| run.lock = None),
        ("more than one state version", |run, _| run.versions = 2),
        ("there twice", |run, _| run.apply_log = "terraform_data.old: Creating...\n".repeat(2)),
        ("new is in no state", |run, _| run.error = "lost".into()),
        ("new is in no state", |_, incidents| incidents[0].killed = false),
        ("old finished 2000 ms before", |run, _| run.current.clear()),
        ("old finished 2000 ms before", |run, _| run.rescued = std::mem::take(&mut run.current)),
    ];
    for (expected, damage) in cases {
        let (mut run, mut incidents) = killed_apply();
        damage(&mut run, &mut incidents);
        let found = Verdict::reach(&[run], &incidents, &[]).violations.concat();
        assert!(found.contains(expected), "`{expected}` is not in: {found}");
    }
    let (run, incidents) = killed_apply();
    let found = Verdict::reach(&[run], &incidents, &["sleep 1".into()]).violations;
    assert_eq!(found, ["still running: sleep 1"]);
}

#[test]
fn a_freeze_stands_for_the_kill_only_if_it_ended_just_before() {
    for (during, expected) in [(1000..2000, 10_000), (8500..9000, 8500), (18_000..19_000, 10_000)] {
        let (run, mut incidents) = killed_apply();
        let (fault, struck) = (Fault::FreezeAgent, killed_apply().1.remove(0).struck);
        incidents.push(Incident { fault, during, struck, killed: false, overload: 1.0 });
        assert_eq!(kill_of(&run, &incidents).unwrap().during.start, expected);
    }
}
