//! A verdict without violations means something only if each check can fail.

use super::*;
use crate::nomad::faults::fault::Fault;
use crate::nomad::faults::ledger::{Action, Event, Mark};
use crate::nomad::faults::state::locate;
use crate::nomad::faults::tasks::Task;
use crate::nomad::faults::users::{Run, TOFU};

fn object(address: &str, generation: u64) -> Object {
    let (kind, place) = locate(address);
    let mark = Mark { place, generation, value: format!("value-{generation}") };
    Object { kind, address: address.into(), mark, tainted: false, deposed: false }
}

/// An apply that was killed at 10 s. It had replaced `a[0]` in time, had just written the file `b`,
/// and had not come to `c`.
fn killed_apply() -> (Evidence, Vec<Incident>) {
    let event = |time, action, address, generation| Event {
        time,
        action,
        mark: object(address, generation).mark,
    };
    let evidence = Evidence {
        run: Run { id: "run-1".into(), user: TOFU, generation: 2, ..Run::default() },
        ended: true,
        error: "the agent was lost".into(),
        lock: Some("the agent of run-1 was lost".into()),
        versions: 1,
        events: vec![
            event(7000, Action::Deleted, "local_file.a[0]", 1),
            event(8000, Action::Written, "local_file.a[0]", 2),
            event(9900, Action::Written, "local_file.b", 2),
        ],
        before: vec![object("local_file.a[0]", 1), object("local_file.c", 1)],
        untouched: vec![object("local_file.c", 1).mark],
        after: vec![
            object("random_password.a[0]", 2),
            object("local_file.a[0]", 2),
            object("random_string.b", 2),
            object("local_file.c", 1),
        ],
        unplaced: vec!["local_file.b".into()],
        ..Evidence::default()
    };
    let struck = vec![Task { job: "a/dispatch-run-1.apply.".into(), ..Task::default() }];
    let (fault, during, silenced) = (Fault::KillAgent, 10_000..10_000, Some(10_000));
    (evidence, vec![Incident { fault, during, struck, silenced, overload: 1.0 }])
}

#[test]
fn each_broken_promise_is_a_violation() {
    type Damage = fn(&mut Evidence, &mut Vec<Incident>);
    let cases: [(&str, Damage); 19] = [
        ("has not ended", |run, _| run.ended = false),
        ("but not all of it", |run, _| run.applied = true),
        ("without saying why", |run, _| run.error.clear()),
        ("does not name the run", |run, _| run.lock = Some(String::new())),
        ("more than one state version", |run, _| run.versions = 2),
        ("there twice", |run, _| run.apply_log = "local_file.b: Creating...\n".repeat(2)),
        ("left the journal", |run, _| run.failures.push("recovery has left the journal".into())),
        ("created twice", |run, _| run.events.push(run.events[1].clone())),
        ("created twice", |run, _| run.before.push(object("local_file.b", 2))),
        ("Random is not in the state, 2000 ms", |run, _| run.after[0].mark.value.clear()),
        ("File is not in the state, 2000 ms", |run, _| run.after[1].tainted = true),
        ("File is not in the state, 2000 ms", |run, _| {
            run.unplaced.push(run.after.remove(1).address)
        }),
        ("File is not in the state, 2000 ms", |run, incidents| {
            (run.error, incidents[0].fault) = (run.after.remove(1).address, Fault::LoseNode);
        }),
        ("File is not in the state, 3000 ms", |run, _| run.after.push(run.before[0].clone())),
        ("File is not in the state, 100 ms", |run, _| run.unplaced.clear()),
        ("File is not in the state, 100 ms", |run, _| run.error = run.unplaced.remove(0)),
        ("without any kill", |_, incidents| incidents[0].silenced = None),
        ("dropped from the state", |run, _| drop(run.after.pop())),
        ("at the wrong address", |run, _| run.after[1].address = "local_file.a[1]".into()),
    ];
    let (run, incidents) = killed_apply();
    let mut verdict = Verdict::default();
    assert_eq!(verdict.judge(&run, &incidents), None);
    assert!(verdict.has_recovered("tofu") && !verdict.has_recovered("terraform"));
    for (expected, damage) in cases {
        let (mut run, mut incidents) = killed_apply();
        damage(&mut run, &mut incidents);
        let found = verdict.judge(&run, &incidents).unwrap_or_default();
        assert!(found.contains(expected), "`{expected}` is not in: {found}");
    }
    assert_eq!(verdict.violations.len(), cases.len());
}

#[test]
fn a_freeze_stands_for_the_kill_only_if_it_ended_just_before() {
    for (during, expected) in [(1000..2000, 10_000), (8500..9000, 8500), (18_000..19_000, 10_000)] {
        let (run, mut incidents) = killed_apply();
        let (fault, silenced) = (Fault::FreezeAgent, None);
        incidents.push(Incident { fault, during, silenced, ..incidents[0].clone() });
        assert_eq!(changes::kill_of(&run, &incidents).unwrap().time, expected);
    }
}
