//! Decides which fault comes when. A fault begins as soon as its targets are free.

use std::thread::ScopedJoinHandle;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use reqwest::Method;

use super::fault::{FAULTS, Fault};
use super::inject::{Aim, Injector};
use super::stage::Stage;
use super::users::{LARGE, TERRAFORM, TOFU};

/// One fault of each kind, and the loss of a node for the other engine too.
pub const FIRST_ROUND: usize = FAULTS.len() + 1;

/// Later rounds have these three times. They end no apply, so that some applies still come to their end.
const MILD: [Fault; 6] = {
    use Fault::*;
    [KillServer, DropRequests, DelayRequests, DuplicateRequests, FailStorage, FillAgentDisk]
};

/// A short test has only this round, so each kill waits for an apply that has something to lose.
fn first_round() -> Vec<(Fault, Aim)> {
    let aim = |fault| match fault {
        Fault::KillAgent => Aim::Finished(Some(TERRAFORM)),
        Fault::LoseNode => Aim::Finished(Some(LARGE)),
        Fault::KillCutOffAgent => Aim::Change,
        Fault::KillNomad => Aim::Apply,
        _ if MILD.contains(&fault) => Aim::Apply,
        _ => Aim::Finished(None),
    };
    let others = [(Fault::LoseNode, Aim::Finished(Some(TOFU)))];
    FAULTS.into_iter().map(|fault| (fault, aim(fault))).chain(others).collect()
}

fn later_round(rng: &mut StdRng) -> Vec<(Fault, Aim)> {
    let mut aim = |fault| match fault {
        Fault::LoseNode => Aim::Finished(None),
        Fault::KillCutOffAgent => Aim::Change,
        _ if MILD.contains(&fault) => Aim::Anyone,
        _ => *[Aim::Anyone, Aim::Apply, Aim::Finished(None)].choose(rng).unwrap(),
    };
    FAULTS.into_iter().chain(MILD).chain(MILD).map(|fault| (fault, aim(fault))).collect()
}

pub fn inject_all(stage: &Stage, count: usize, seed: u64) {
    let mut rng = StdRng::seed_from_u64(seed);
    std::thread::scope(|threads| {
        let mut under_way: Vec<(Fault, ScopedJoinHandle<()>)> = Vec::new();
        let mut round = Vec::new();
        for number in 0..count {
            if round.is_empty() {
                round = if number == 0 { first_round() } else { later_round(&mut rng) };
                round.shuffle(&mut rng);
                between_rounds(stage, number);
            }
            let (fault, aim) = loop {
                for (_, ended) in under_way.extract_if(.., |(_, thread)| thread.is_finished()) {
                    ended.join().expect("a fault could not be injected");
                }
                let is_busy = |target| under_way.iter().any(|it| it.0.targets().contains(target));
                match round.iter().position(|(fault, _)| !fault.targets().iter().any(is_busy)) {
                    Some(index) => break round.remove(index),
                    // Each fault limits its own waits, so this one needs no limit.
                    None => std::thread::sleep(Duration::from_millis(25)),
                }
            };
            let injector = Injector { stage, threads, rng: StdRng::seed_from_u64(rng.random()) };
            under_way.push((fault, threads.spawn(move || injector.inject(fault, aim))));
        }
    });
}

fn between_rounds(stage: &Stage, faults: usize) {
    // Nomad would do this only after hours, and slows down with thousands of dead jobs.
    let _ = stage.cluster.try_call(Method::PUT, "system/gc", None);
    let (seconds, megabytes) = (stage.seconds(), stage.used_bytes("agent") >> 20);
    let progress = stage.verdict.lock().unwrap().progress();
    println!("{seconds:4} s: {faults} faults, {progress}, {megabytes} MiB on the agents' disk");
}
