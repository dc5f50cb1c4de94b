//! Makes the faults happen.

use std::fs;
use std::io::Write;
use std::thread::{Scope, sleep};
use std::time::Duration;

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use reqwest::Method;
use rustix::process::Signal;
use serde_json::json;

use super::fault::{Fault, Incident};
use super::ledger::now;
use super::proxy::Disruption;
use super::stage::{Stage, Task};
use super::verdict::CHECKPOINT_MS;
use crate::nomad::harness::{AGENTS, about, has_ended, signal};
use crate::support::{SLOW_POLL, eventually, poll};

/// The moment that a fault waits for.
#[derive(Clone, Copy)]
pub enum Aim {
    /// Any agent runs, whatever it is doing.
    Anyone,
    /// An apply has begun its first resource.
    Apply,
    /// An apply under Terraform finished a resource so long ago that it has to be in the state.
    Checkpoint,
}

pub struct Injector<'scope, 'env> {
    pub stage: &'env Stage<'env>,
    pub threads: &'scope Scope<'scope, 'env>,
    pub rng: StdRng,
}

impl Injector<'_, '_> {
    pub fn inject(mut self, fault: Fault, aim: Aim) {
        let (stage, cluster) = (self.stage, self.stage.cluster);
        let victim = self.await_victim(aim);
        let (mut began, mut struck) = (now(), stage.tasks("agent"));
        match fault {
            Fault::KillAgent => {
                signal(victim.pid, Signal::KILL);
                struck = vec![victim];
            }
            Fault::KillServer => {
                let server = eventually("the server runs", || stage.tasks("server").pop());
                signal(server.pid, Signal::KILL);
                eventually("it has died", || (!server.is_alive()).then_some(()));
                stage.read("organizations/default/entitlement-set");
            }
            Fault::KillNomad => {
                let member = ["server", "control", "worker"].choose(&mut self.rng).unwrap();
                cluster.end_member(member, Signal::KILL);
                cluster.start_member(member);
            }
            Fault::FreezeAgent => {
                signal(victim.pid, Signal::STOP);
                self.threads.spawn(move || wake_when_given_up(stage, victim, began));
                return;
            }
            Fault::Drain => self.drain(),
            Fault::StartTaskAgain => {
                // Nomad refuses if the task has just ended, or if Nomad itself is not back yet.
                let mut first = Some(victim);
                let restarted = poll(SLOW_POLL, || {
                    let victim = first.take().unwrap_or_else(|| self.await_victim(aim));
                    let id = &victim.allocation;
                    let path = if self.rng.random() {
                        format!("client/allocation/{id}/restart?namespace={AGENTS}")
                    } else {
                        format!("allocation/{id}/stop?namespace={AGENTS}")
                    };
                    began = now();
                    cluster.try_call(Method::POST, &path, Some(json!({}))).ok().map(|_| victim)
                });
                struck = vec![restarted.expect("Nomad starts a task again")];
            }
            Fault::Reboot => struck = self.reboot(),
            Fault::DropRequests => {
                self.disrupt(
                    |either, _| {
                        if either { Disruption::DropRequest } else { Disruption::DropReply }
                    },
                )
            }
            Fault::DelayRequests => self.disrupt(|either, delay| {
                if either { Disruption::Hold(delay) } else { Disruption::DeliverLate(delay) }
            }),
            Fault::DuplicateRequests => {
                self.disrupt(|at_once, delay| Disruption::Repeat(delay * u32::from(!at_once)));
            }
            Fault::FillServerDisk => self.fill("server"),
            Fault::FillAgentDisk => self.fill("agent"),
        }
        let killed = matches!(fault, Fault::KillAgent | Fault::Reboot);
        stage.incidents.lock().unwrap().push(Incident::since(began, fault, struck, killed));
    }

    fn await_victim(&mut self, aim: Aim) -> Task {
        let stage = self.stage;
        let is_awake = |task: &Task| !about(task.pid, "status").contains("State:\tT");
        let is_due = |task: &Task| {
            let entries = || stage.ledger.entries(task.run());
            let is_old = |finished: u64| finished + CHECKPOINT_MS < now();
            match aim {
                Aim::Anyone => true,
                Aim::Apply => task.applies() && !entries().is_empty(),
                Aim::Checkpoint => {
                    task.applies()
                        && stage
                            .runs
                            .lock()
                            .unwrap()
                            .iter()
                            .any(|run| run.id == task.run() && run.engine == "terraform")
                        && entries().values().any(|entry| entry.finished.is_some_and(is_old))
                }
            }
        };
        let pick: usize = self.rng.random_range(0..60);
        let victim = poll(Duration::from_millis(100), || {
            let mut agents = stage.tasks("agent");
            agents.retain(|task| is_awake(task) && is_due(task));
            (!agents.is_empty()).then(|| agents.swap_remove(pick % agents.len()))
        });
        victim.expect("an agent comes far enough")
    }

    fn drain(&self) {
        let cluster = self.stage.cluster;
        let node = format!("node/{}", cluster.node("worker"));
        let order = |path: String, body: serde_json::Value| {
            eventually("Nomad obeys", || {
                cluster.try_call(Method::POST, &path, Some(body.clone())).ok()
            })
        };
        order(format!("{node}/drain"), json!({"DrainSpec": {"Deadline": -1}}));
        eventually("the drain is through", || {
            cluster.get(&node)["DrainStrategy"].is_null().then_some(())
        });
        order(format!("{node}/eligibility"), json!({"Eligibility": "eligible"}));
    }

    /// Nomad finds the tasks gone, and starts each again under the same allocation id.
    fn reboot(&self) -> Vec<Task> {
        self.stage.cluster.end_member("worker", Signal::KILL);
        let agents = self.stage.tasks("agent");
        for agent in &agents {
            let status = about(agent.pid, "status");
            let parent = status.lines().find_map(|line| line.strip_prefix("PPid:\t")?.parse().ok());
            if let Some(executor) =
                parent.filter(|pid| about(*pid, "cmdline").contains(&agent.allocation))
            {
                signal(executor, Signal::KILL);
            }
            signal(agent.pid, Signal::KILL);
        }
        self.stage.cluster.start_member("worker");
        agents
    }

    fn disrupt(&mut self, disruption: fn(bool, Duration) -> Disruption) {
        let count = self.rng.random_range(5..15);
        let mut next = || {
            disruption(self.rng.random(), Duration::from_millis(self.rng.random_range(100..3000)))
        };
        self.stage.proxy.plan((0..count).map(|_| next()).collect());
        eventually("enough requests have come", || self.stage.proxy.is_done().then_some(()));
    }

    fn fill(&mut self, disk: &str) {
        let path = self.stage.cluster.scratch.path(disk).join("ballast");
        let mut ballast = fs::File::create(&path).unwrap();
        // The disk stays full for up to two seconds, so space that is freed is filled again.
        for _ in 0..self.rng.random_range(10..40) {
            while ballast.write_all(&[0; 1 << 16]).is_ok() {}
            sleep(Duration::from_millis(50));
        }
        fs::remove_file(path).unwrap();
    }
}

/// The server has given an agent up once its run has ended or has a newer agent.
fn wake_when_given_up(stage: &Stage, agent: Task, began: u64) {
    let given_up = poll(SLOW_POLL, || {
        let newest = stage.tasks("agent").into_iter().rfind(|other| other.run() == agent.run());
        let replaced = newest.is_none_or(|newest| newest.job != agent.job);
        (replaced || has_ended(&stage.read(&format!("runs/{}", agent.run()))["data"])).then_some(())
    });
    given_up.expect("the server gives the frozen agent up");
    // Another fault, or Nomad's kill timeout, may have ended the agent while it was frozen.
    let killed = !(agent.is_alive() && signal(agent.pid, Signal::CONT));
    stage.incidents.lock().unwrap().push(Incident::since(
        began,
        Fault::FreezeAgent,
        vec![agent],
        killed,
    ));
}
