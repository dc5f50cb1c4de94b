//! Makes the faults happen.

use std::ffi::CString;
use std::fs;
use std::io::Write;
use std::thread::{Scope, sleep};
use std::time::Duration;

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use reqwest::Method;
use rustix::mount::{MountFlags, mount_remount};
use rustix::process::Signal;
use serde_json::json;

use super::fault::{Fault, Incident};
use super::ledger::now;
use super::proxy::Disruption;
use super::stage::{DISK_BYTES, Stage, outwait};
use super::tasks::Task;
use super::users::User;
use super::verdict::{AFTERMATH_MS, PROMISE_MS};
use crate::nomad::harness::{AGENTS, about, has_ended, signal};
use crate::support::{External, SLOW_POLL, eventually, poll};

const UNCLAIMED_FREEZE_MS: u64 = 10_000;

/// The moment that a fault waits for.
#[derive(Clone, Copy)]
pub enum Aim {
    /// Any agent runs, whatever it is doing.
    Anyone,
    /// An apply has written its first file.
    Apply,
    /// An apply of a later generation has just written its first file.
    Change,
    /// An apply, perhaps of one user, finished a file so long ago that the promise covers it.
    Finished(Option<User>),
}

pub struct Injector<'scope, 'env, 'stage> {
    pub stage: &'env Stage<'stage>,
    pub threads: &'scope Scope<'scope, 'env>,
    pub rng: StdRng,
}

/// An incident that lasts until this is dropped. It is on record from its start, because a run is
/// judged as soon as its agent has ended.
struct Lasting<'env, 'stage>(&'env Stage<'stage>, usize);

impl Lasting<'_, '_> {
    fn set_silenced(&self, time: Option<u64>) {
        self.0.incidents.lock().unwrap()[self.1].silenced = time;
    }

    fn kill(&self, agents: &[Task]) {
        self.set_silenced(Some(now()));
        for agent in agents.iter().filter(|agent| agent.is_alive()) {
            signal(agent.pid, Signal::KILL);
        }
    }
}

impl Drop for Lasting<'_, '_> {
    fn drop(&mut self) {
        self.0.incidents.lock().unwrap()[self.1].during.end = now();
    }
}

impl<'env, 'stage> Injector<'_, 'env, 'stage> {
    pub fn inject(mut self, fault: Fault, aim: Aim) {
        let stage = self.stage;
        // A random pause lets the faults strike at different points of a run.
        sleep(Duration::from_millis(self.rng.random_range(0..500)));
        match fault {
            Fault::KillCutOffAgent => return self.kill_cut_off(aim),
            Fault::LoseNode => return self.lose_node(aim),
            Fault::StartTaskAgain => return self.start_task_again(aim),
            _ => {}
        }
        let victim = self.await_victim(aim);
        match fault {
            Fault::KillAgent => return self.begin(fault, vec![victim.clone()]).kill(&[victim]),
            Fault::FreezeAgent => return self.freeze(victim),
            Fault::Reboot => return self.reboot(),
            _ => {}
        }
        let _lasting = self.begin(fault, stage.tasks.agents());
        match fault {
            Fault::KillServer => self.kill_servers(),
            Fault::KillNomad => {
                let member = ["server", "control", "worker"].choose(&mut self.rng).unwrap();
                stage.cluster.end_member(member, Signal::KILL);
                stage.cluster.start_member(member);
            }
            Fault::Drain => self.drain(),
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
            Fault::FailStorage => match stage.servers.external {
                Some(external) => self.refuse_connections(external),
                None => self.fill("server"),
            },
            Fault::FillAgentDisk => self.fill("agent"),
            _ => unreachable!("{fault:?} is injected above"),
        }
    }

    fn begin(&self, fault: Fault, struck: Vec<Task>) -> Lasting<'env, 'stage> {
        let mut incidents = self.stage.incidents.lock().unwrap();
        incidents.push(Incident::beginning(now(), fault, struck));
        Lasting(self.stage, incidents.len() - 1)
    }

    fn await_victim(&mut self, aim: Aim) -> Task {
        let stage = self.stage;
        let is_due = |task: &Task| {
            let (user, ages, generation) = match aim {
                Aim::Anyone => return true,
                Aim::Apply => (None, 0..u64::MAX, 1),
                Aim::Change => (None, 0..PROMISE_MS, 2),
                Aim::Finished(user) => (user, PROMISE_MS..u64::MAX, 2),
            };
            let runs = stage.runs.lock().unwrap();
            let mut runs = runs.values().filter(|run| run.generation >= generation);
            let run = runs.find(|run| task.applies() && task.run() == Some(&run.id));
            let run = run.filter(|run| user.is_none_or(|user| user == run.user));
            let written = run.and_then(|run| stage.ledger.first_written(&run.workspace));
            written.is_some_and(|time| ages.contains(&now().saturating_sub(time)))
        };
        let is_awake = |task: &Task| !about(task.pid, "status").contains("State:\tT");
        let pick: usize = self.rng.random_range(0..60);
        let victim = outwait(Duration::from_millis(100), || {
            let mut agents = stage.tasks.agents();
            agents.retain(|task| is_due(task) && is_awake(task) && task.is_alive());
            (!agents.is_empty()).then(|| agents.swap_remove(pick % agents.len()))
        });
        victim.expect("an agent comes far enough")
    }

    /// What the agent finishes meanwhile is only in the files on its node.
    fn kill_cut_off(&mut self, aim: Aim) {
        let (victim, proxy) = (self.await_victim(aim), &self.stage.servers.for_agents);
        let lasting = self.begin(Fault::KillCutOffAgent, vec![victim.clone()]);
        proxy.set_cut(true);
        // The outage has to outlast the promise.
        sleep(Duration::from_millis(PROMISE_MS + self.rng.random_range(1000..1500)));
        lasting.kill(&[victim]);
        proxy.set_cut(false);
    }

    /// Recovery then has only what the server has.
    fn lose_node(&mut self, aim: Aim) {
        let stage = self.stage;
        let last_outage = {
            let incidents = stage.incidents.lock().unwrap();
            incidents.iter().filter(|it| it.fault.cuts_off()).map(|it| it.during.end).max()
        };
        // The promise needs a connection, so the back-off after the last outage has to pass.
        let calm = last_outage.map_or(0, |end| end + AFTERMATH_MS);
        sleep(Duration::from_millis(calm.saturating_sub(now())));
        let victim = self.await_victim(aim);
        let lose_files = || {
            let files = stage.rescued_files(victim.run().unwrap());
            files.iter().for_each(|file| drop(fs::remove_file(file)));
        };
        let lasting = self.begin(Fault::LoseNode, vec![victim.clone()]);
        lasting.kill(std::slice::from_ref(&victim));
        lose_files();
        eventually("the agent has died", || (!victim.is_alive()).then_some(()));
        lose_files();
    }

    fn kill_servers(&mut self) {
        let mut servers = self.stage.servers.await_all();
        if servers.len() > 1 && self.rng.random() {
            servers.remove(self.rng.random_range(0..servers.len()));
        }
        for server in &servers {
            signal(server.pid, Signal::KILL);
        }
        eventually("they have died", || (!servers.iter().any(Task::is_alive)).then_some(()));
        self.stage.servers.await_all();
    }

    /// The agent is woken once the server has given it up: its run has ended or has another agent.
    /// One that had yet to claim its job has no lease to lose, and is woken after as long.
    fn freeze(&self, agent: Task) {
        let (stage, lasting) = (self.stage, self.begin(Fault::FreezeAgent, vec![agent.clone()]));
        lasting.set_silenced(Some(now()));
        signal(agent.pid, Signal::STOP);
        self.threads.spawn(move || {
            let path = format!("runs/{}", agent.run().unwrap());
            let is_successor = |other: &Task| other.run() == agent.run() && other.job != agent.job;
            let lease_end = now() + UNCLAIMED_FREEZE_MS;
            let given_up = poll(SLOW_POLL, || {
                let run = &stage.servers.read(&path)["data"];
                let is_unclaimed =
                    run["attributes"]["status"].as_str().is_some_and(|it| it.ends_with("_queued"));
                let is_over = !agent.is_alive() || stage.tasks.agents().iter().any(is_successor);
                (is_over || has_ended(run) || (is_unclaimed && now() > lease_end)).then_some(())
            });
            // Another fault, or Nomad's kill timeout, may have ended the agent while it was frozen.
            if agent.is_alive() {
                lasting.set_silenced(None);
                signal(agent.pid, Signal::CONT);
            }
            given_up.expect("the server gives the frozen agent up");
        });
    }

    fn start_task_again(&mut self, aim: Aim) {
        // Nomad refuses if the task has just ended, or if Nomad itself is not back yet.
        let restarted = poll(SLOW_POLL, || {
            let victim = self.await_victim(aim);
            let id = &victim.allocation;
            let path = if self.rng.random() {
                format!("client/allocation/{id}/restart?namespace={AGENTS}")
            } else {
                format!("allocation/{id}/stop?namespace={AGENTS}")
            };
            self.stage.cluster.try_call(Method::POST, &path, Some(json!({}))).ok().map(|_| victim)
        });
        self.begin(Fault::StartTaskAgain, vec![restarted.expect("Nomad starts a task again")]);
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

    /// Nomad finds the tasks gone, and may start each again under the same allocation id.
    fn reboot(&self) {
        self.stage.cluster.end_member("worker", Signal::KILL);
        let agents = self.stage.tasks.agents_at_this_instant();
        let lasting = self.begin(Fault::Reboot, agents.clone());
        lasting.set_silenced(Some(now()));
        for agent in &agents {
            let is_executor = |pid: &i32| about(*pid, "cmdline").contains(&agent.allocation);
            if let Some(executor) = agent.parent().filter(is_executor) {
                signal(executor, Signal::KILL);
            }
        }
        lasting.kill(&agents);
        self.stage.cluster.start_member("worker");
    }

    fn disrupt(&mut self, disruption: fn(bool, Duration) -> Disruption) {
        let (count, proxy) = (self.rng.random_range(5..15), &self.stage.servers.for_agents);
        let mut next = || {
            disruption(self.rng.random(), Duration::from_millis(self.rng.random_range(100..3000)))
        };
        proxy.plan((0..count).map(|_| next()).collect());
        eventually("enough requests have come", || proxy.is_done().then_some(()));
    }

    fn refuse_connections(&mut self, external: &External) {
        let (database, user) = (&external.database, &external.database.name);
        database.sql(&format!("ALTER ROLE {user} CONNECTION LIMIT 0"));
        database.sql(&format!(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '{user}'"
        ));
        // The outage is the fault.
        sleep(Duration::from_millis(self.rng.random_range(500..2000)));
        database.sql(&format!("ALTER ROLE {user} CONNECTION LIMIT -1"));
    }

    fn fill(&mut self, disk: &str) {
        let folder = self.stage.cluster.scratch.path(disk);
        let resize = |bytes: u64| {
            mount_remount(
                &folder,
                MountFlags::empty(),
                CString::new(format!("size={bytes}")).unwrap(),
            )
        };
        // A disk shrinks only to a size that holds its files, and those may just have grown.
        eventually("the disk shrinks", || resize(self.stage.used_bytes(disk) + (1 << 20)).ok());
        let path = folder.join("ballast");
        let mut ballast = fs::File::create(&path).unwrap();
        // The disk stays full for up to two seconds, so space that is freed is filled again.
        for _ in 0..self.rng.random_range(10..40) {
            while ballast.write_all(&[0; 1 << 16]).is_ok() {}
            sleep(Duration::from_millis(50));
        }
        fs::remove_file(path).unwrap();
        resize(DISK_BYTES).unwrap();
    }
}
