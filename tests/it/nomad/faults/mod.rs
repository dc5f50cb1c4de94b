//! Faults at random moments, on real Nomad with real engines and providers.
//! `docs/reference/reliability.md` explains it.
//!
//! `OUTRIDER_FAULTS` sets how many, and `OUTRIDER_FAULT_SEED` their order, targets and spacing.

mod configuration;
mod evidence;
mod fault;
mod inject;
mod ledger;
mod proxy;
mod schedule;
mod servers;
mod stage;
mod state;
mod tasks;
mod users;
mod verdict;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use super::harness::{Cluster, Image, Options};
use crate::support::{ENGINES, External, Scratch};
use stage::Stage;
use users::USERS;

#[test]
fn nothing_is_lost_on_sqlite() {
    withstand_faults(None, None);
}

#[test]
fn nothing_is_lost_on_postgres_with_two_replicas() {
    withstand_faults(Some(&External::new()), None);
}

#[test]
fn nothing_is_lost_on_postgres_in_containers_needs_docker() {
    let external = std::thread::spawn(External::new);
    let image = Image::shipped(&Scratch::new());
    withstand_faults(Some(&external.join().unwrap()), Some(&image));
}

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

/// With `external` two replicas use it. With `image` the agents run in containers.
fn withstand_faults(external: Option<&External>, image: Option<&Image>) {
    // Each keeps two cores busy, so at once they would only starve each other's leases.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
    let count = number("OUTRIDER_FAULTS", schedule::FIRST_ROUND as u64) as usize;
    let seed = number("OUTRIDER_FAULT_SEED", 1);
    let options = Options { worker: true, docker: image.is_some(), ..Options::default() };
    let cluster = Cluster::start(options);
    let stage = Stage::set(&cluster, external, image);
    let closed = AtomicBool::new(false);
    std::thread::scope(|threads| {
        let _closing = Closing(&closed);
        for user in &USERS {
            threads.spawn(|| users::work(&stage, *user, &closed));
        }
        schedule::inject_all(&stage, count, seed);
    });

    let leftovers = evidence::leftovers(&stage);
    let mut verdict = stage.verdict.lock().unwrap();
    verdict.violations.extend(leftovers);
    let tables = verdict.tables(&stage.incidents.lock().unwrap());
    println!("\n{count} faults, seed {seed}, {} s\n\n{tables}", stage.seconds());
    assert!(verdict.violations.is_empty(), "{}", verdict.violations.join("\n"));
    for engine in ENGINES {
        assert!(verdict.has_recovered(engine), "no kill has put `{engine}` to the test");
    }
}
