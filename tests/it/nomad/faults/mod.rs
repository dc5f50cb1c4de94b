//! Faults at random moments, on real Nomad with real engines. `docs/reference/reliability.md` explains it.
//!
//! `OUTRIDER_FAULTS` sets how many, and `OUTRIDER_FAULT_SEED` their order, targets and spacing.

mod evidence;
mod fault;
mod inject;
mod ledger;
mod proxy;
mod stage;
mod users;
mod verdict;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

use super::harness::{Cluster, Options};
use evidence::Evidence;
use fault::{FAULTS, Fault};
use inject::{Aim, Injector};
use stage::Stage;
use verdict::Verdict;

/// The engine of each user, who starts a run in a new workspace as soon as the last has ended.
const USERS: [&str; 3] = ["terraform", "terraform", "tofu"];

fn number(variable: &str, default: u64) -> u64 {
    let parse =
        |text: String| text.parse().unwrap_or_else(|_| panic!("{variable} is not a number"));
    std::env::var(variable).map_or(default, parse)
}

/// Tells the users' threads to stop when it is dropped, also if the test panics.
struct Closing<'a>(&'a AtomicBool);

impl Drop for Closing<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[test]
fn no_fault_loses_state_applies_twice_or_leaves_a_run_stuck() {
    let count = number("OUTRIDER_FAULTS", FAULTS.len() as u64) as usize;
    let seed = number("OUTRIDER_FAULT_SEED", 1);
    let mut rng = StdRng::seed_from_u64(seed);
    // The faults come in shuffled rounds of every kind, so that even a short test has them all.
    let round = || {
        let mut round = FAULTS;
        round.shuffle(&mut rng);
        round
    };
    let faults: Vec<_> = std::iter::repeat_with(round).flatten().take(count).collect();

    let started = Instant::now();
    let cluster = Cluster::start(Options { worker: true, ..Options::default() });
    let stage = Stage::set(&cluster);
    let closed = AtomicBool::new(false);
    std::thread::scope(|threads| {
        let _closing = Closing(&closed);
        for engine in &USERS {
            threads.spawn(|| users::work(&stage, engine, &closed));
        }
        for (index, fault) in faults.into_iter().enumerate() {
            // A short test has only the first round, so each of its faults waits for an apply.
            let aim = match fault {
                _ if index >= FAULTS.len() => {
                    *[Aim::Anyone, Aim::Apply, Aim::Checkpoint].choose(&mut rng).unwrap()
                }
                Fault::KillAgent => Aim::Checkpoint,
                _ => Aim::Apply,
            };
            // A random pause lets the faults strike at different points of a run.
            std::thread::sleep(Duration::from_millis(rng.random_range(0..1000)));
            println!("{:4} s: {}", started.elapsed().as_secs(), fault.title());
            let rng = StdRng::seed_from_u64(rng.random());
            Injector { stage: &stage, threads, rng }.inject(fault, aim);
        }
    });

    let processes = evidence::processes_left(&stage);
    let runs = stage.runs.lock().unwrap();
    let evidence: Vec<_> = runs.iter().map(|run| Evidence::gather(&stage, run)).collect();
    let verdict = Verdict::reach(&evidence, &stage.incidents.lock().unwrap(), &processes);
    println!("\n{count} faults, seed {seed}, {} s\n\n{verdict}", started.elapsed().as_secs());
    assert!(verdict.violations.is_empty(), "{}", verdict.violations.join("\n\n"));
    let noted: usize = evidence.iter().map(|run| run.ledger.len()).sum();
    assert_eq!(stage.ledger.begun(), noted, "the ledger has resources of unknown runs");
}
