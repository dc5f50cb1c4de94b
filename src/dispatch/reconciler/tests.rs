//! The reconciler against a model of the queue and of Nomad, where it can be killed between any two
//! calls, and before or after each has taken effect.

use std::sync::{Mutex, MutexGuard};

use async_trait::async_trait;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::*;
use crate::dispatch::{Admission, Fleet, Pool};
use crate::protocol::{Phase, RunId, Secret};

const LIMITS: Limits = Limits {
    max_agents: 3,
    cap_setting: "OUTRIDER_MAX_AGENTS",
    start_timeout: Duration::from_secs(600),
};
const TICK: Duration = Duration::from_millis(10);

struct Entry {
    job: OpenJob,
    ticket: Option<(String, Instant)>,
}

impl Entry {
    fn is(&self, seen: &OpenJob) -> bool {
        (&self.job.id, &self.job.ticket) == (&seen.id, &seen.ticket)
    }
}

#[derive(Default)]
struct State {
    open: Vec<Entry>,
    /// The children, each with its ticket.
    children: Vec<(Child, String)>,
    done: usize,
    failures: Vec<String>,
    delays: Vec<String>,
    outage: bool,
}

struct World {
    state: Mutex<State>,
    changes: watch::Sender<()>,
    dice: Mutex<StdRng>,
    /// How often a launch fails, or works and loses its answer.
    mishaps: f64,
}

impl World {
    fn new(jobs: usize, seed: u64, mishaps: f64) -> Arc<Self> {
        let entry = |number: usize| {
            let (id, run_id, workspace) =
                (JobId::random(), RunId::random(), (number % 2).to_string());
            let (phase, stage) = (Phase::Apply, Stage::Waiting);
            Entry {
                job: OpenJob {
                    id,
                    run_id,
                    phase,
                    workspace,
                    image: None,
                    low_priority: false,
                    stage,
                    ticket: None,
                    child: None,
                },
                ticket: None,
            }
        };
        let state = Mutex::new(State { open: (0..jobs).map(entry).collect(), ..State::default() });
        let dice = Mutex::new(StdRng::seed_from_u64(seed));
        Arc::new(Self { state, changes: watch::Sender::new(()), dice, mishaps })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn chance(&self, probability: f64) -> bool {
        self.dice.lock().unwrap().random_bool(probability)
    }

    async fn read<T>(&self, look: impl FnOnce(&mut State) -> T) -> T {
        sleep(TICK).await;
        let result = look(&mut self.state());
        sleep(TICK).await;
        result
    }

    async fn write<T>(&self, seen: &OpenJob, change: impl FnOnce(&mut Entry) -> T) -> Option<T> {
        self.read(|state| {
            self.changes.send_replace(());
            state.open.iter_mut().find(|entry| entry.is(seen)).map(change)
        })
        .await
    }

    /// Agents claim with a valid ticket, work, and exit. One with a void ticket hangs until stopped.
    async fn run_agents(&self) {
        loop {
            sleep(10 * TICK).await;
            let State { open, children, done, .. } = &mut *self.state();
            let busy = open.iter().filter(|entry| entry.job.stage != Stage::Waiting).count();
            assert!(busy <= LIMITS.max_agents);
            children.retain(|(_, held)| {
                let admits = |entry: &Entry| entry.ticket.as_ref().is_some_and(|(t, _)| t == held);
                let Some(index) = open.iter().position(admits).filter(|_| self.chance(0.2)) else {
                    return true;
                };
                self.changes.send_replace(());
                let claims =
                    std::mem::replace(&mut open[index].job.stage, Stage::Claimed) != Stage::Claimed;
                if !claims {
                    open.remove(index);
                    *done += 1;
                }
                claims
            });
        }
    }

    async fn serve_for(self: &Arc<Self>, time: Duration) {
        let _ = timeout(time, Pool { launcher: self.clone(), limits: LIMITS }.serve(&**self)).await;
    }
}

#[async_trait]
impl Queue for World {
    async fn open_jobs(&self) -> Result<Vec<OpenJob>> {
        // The test's clock is not the wall clock, so a ticket's age is carried over.
        let aged = |entry: &Entry| match (entry.job.stage, &entry.ticket) {
            (Stage::Ticketed(_), Some((_, since))) => {
                let stage = Stage::Ticketed(Timestamp::now().checked_sub(since.elapsed()).unwrap());
                OpenJob { stage, ..entry.job.clone() }
            }
            _ => entry.job.clone(),
        };
        Ok(self.read(|state| state.open.iter().map(aged).collect()).await)
    }

    fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    async fn issue_ticket(&self, job: &JobId, cap: usize) -> Result<Option<(OpenJob, Secret)>> {
        let issue = |state: &mut State| {
            let busy = state.open.iter().filter(|entry| entry.job.stage != Stage::Waiting).count();
            let entry = state.open.iter_mut().find(|entry| entry.job.id == *job)?;
            (entry.job.stage == Stage::Waiting && busy < cap).then(|| {
                let ticket = Secret::random();
                entry.job.stage = Stage::Ticketed(Timestamp::now());
                entry.job.ticket = Some(ticket.expose().to_owned());
                entry.ticket = Some((ticket.expose().to_owned(), Instant::now()));
                self.changes.send_replace(());
                (entry.job.clone(), ticket)
            })
        };
        Ok(self.read(issue).await)
    }

    async fn record_child(&self, seen: &OpenJob, child: &str) -> Result<()> {
        self.write(seen, |entry| _ = entry.job.child.get_or_insert(child.to_owned())).await;
        Ok(())
    }

    async fn report(&self, seen: &OpenJob, event: LaunchEvent) -> Result<()> {
        let void = |entry: &mut Entry| {
            if entry.job.stage != Stage::Claimed {
                (entry.job.stage, entry.job.child, entry.ticket) = (Stage::Waiting, None, None);
                entry.job.ticket = None;
            }
        };
        match event {
            LaunchEvent::Delayed(reason) => self.state().delays.push(reason),
            LaunchEvent::NotLaunched(_) => _ = self.write(seen, void).await,
            LaunchEvent::Unlaunchable(problem) | LaunchEvent::ChildEnded(problem) => {
                let mut state = self.state();
                if let Some(index) = state.open.iter().position(|entry| entry.is(seen)) {
                    state.open.remove(index);
                    state.failures.push(problem.to_string());
                }
            }
        }
        Ok(())
    }
}

fn outage() -> LaunchError {
    LaunchError::Passing(Problem::new("Nomad is down"))
}

#[async_trait]
impl Launcher for World {
    async fn launch(&self, job: &OpenJob, ticket: &Secret) -> Result<String, LaunchError> {
        if self.chance(self.mishaps) {
            return Err(outage());
        }
        let child = Child { name: JobId::random().to_string(), job: job.id.clone(), placed: true };
        self.read(|state| state.children.push((child.clone(), ticket.expose().to_owned()))).await;
        if self.chance(self.mishaps) { Err(outage()) } else { Ok(child.name) }
    }

    async fn children(&self) -> Result<Vec<Child>, LaunchError> {
        self.read(|state| {
            if state.outage {
                Err(outage())
            } else {
                Ok(state.children.iter().map(|(child, _)| child.clone()).collect())
            }
        })
        .await
    }

    async fn inspect(&self, name: &str) -> Result<Condition, LaunchError> {
        let runs =
            self.read(|state| state.children.iter().any(|(child, _)| child.name == name)).await;
        Ok(if runs { Condition::Running } else { Condition::Ended(Problem::new("it ended")) })
    }

    async fn stop(&self, name: &str) -> Result<(), LaunchError> {
        self.read(|state| state.children.retain(|(child, _)| child.name != name)).await;
        Ok(())
    }

    async fn watch(&self, _: &Notify) {
        std::future::pending().await
    }

    async fn admit(&self, _: &OpenJob, _: Option<&Secret>) -> Admission {
        Admission::Granted
    }
}

#[tokio::test(start_paused = true)]
async fn replicas_killed_at_any_line_keep_the_cap_get_every_job_done_and_leave_no_child() {
    for seed in 0..40 {
        let world = World::new(12, seed, 0.15);
        let replica = async |_| {
            for _ in 0..150 {
                let ticks = world.dice.lock().unwrap().random_range(1..40);
                world.serve_for(TICK * ticks + TICK / 2).await;
            }
            world.serve_for(Duration::from_secs(200)).await;
        };
        let replicas = futures_util::future::join_all((0..=seed % 3).map(replica));
        tokio::select! { biased; _ = replicas => {}, () = world.run_agents() => {} }
        let state = world.state();
        assert_eq!(state.failures, [""; 0], "seed {seed}");
        assert_eq!((state.done, state.children.len()), (12, 0), "seed {seed}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_outage_is_told_once_and_fails_the_run_at_the_start_timeout() {
    let world = World::new(1, 0, 0.0);
    world.state().outage = true;
    world.serve_for(LIMITS.start_timeout + Duration::from_secs(5)).await;
    let state = world.state();
    assert_eq!(state.delays, ["Nomad is down"]);
    assert!(state.failures[0].starts_with("no agent started within 10m: Nomad is down"));
}
