//! Pairs the agents that wait in a pool with its waiting jobs.
//!
//! Were each agent to look at the queue whenever it changes, the work would grow with agents times
//! jobs, and all would race for the same job. So they stand in line, and share what was last read.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Mutex as AsyncMutex, watch};
use tokio::time::{Instant, timeout_at};

use crate::protocol::{JobId, Phase};
use crate::server::base::{Context, PoolId, Result, Topic, woken};
use crate::server::features::pools;
use crate::server::model::{JobRecord, JobStage};

/// One reading of the queue chooses a job for every this many open ones. So a short queue is read
/// for every choice, and a long one costs no more per choice.
const JOBS_READ_FOR_A_CHOICE: usize = 16;

/// This replica's lines of waiting agents. They only save work: the lease decides who gets a job.
#[derive(Default)]
pub struct JobMatcher(Mutex<HashMap<LineKey, Arc<Line>>>);

/// Agents share a line if they are of one pool and accept the same phases.
type LineKey = (PoolId, Vec<Phase>);

#[derive(Default)]
struct Line {
    /// The one agent that waits for a wake-up holds this lock.
    front: AsyncMutex<()>,
    reading: AsyncMutex<Reading>,
    offered: Mutex<HashSet<JobId>>,
}

#[derive(Default)]
struct Reading {
    chosen: VecDeque<JobId>,
    /// Signals when there may be more jobs to choose. It is `None` if there may be more already.
    wake_ups: Option<watch::Receiver<()>>,
}

/// A job that no other agent of its line is offered, until this is dropped.
pub struct Offer<'a> {
    pub job: JobId,
    pub is_taken: bool,
    context: &'a Context,
    line: Arc<Line>,
}

impl Drop for Offer<'_> {
    fn drop(&mut self) {
        self.line.offered.lock().remove(&self.job);
        if !self.is_taken {
            let notifier = self.context.store.notifier();
            [Topic::Waiting, Topic::Queue].iter().for_each(|topic| notifier.notify(topic));
        }
    }
}

/// Waits until a job of `pool` can be offered to an agent, or returns `None` at `until`.
pub async fn await_offer<'a>(
    context: &'a Context,
    pool: &PoolId,
    accepted: &[Phase],
    until: Instant,
) -> Result<Option<Offer<'a>>> {
    let key = (pool.clone(), accepted.to_vec());
    let line = context.part::<JobMatcher>().0.lock().entry(key).or_default().clone();
    let mut front = None;
    loop {
        let mut wake_ups = {
            let mut reading = line.reading.lock().await;
            let is_fresh =
                |wake_ups: &watch::Receiver<()>| wake_ups.has_changed().is_ok_and(|new| !new);
            if reading.chosen.is_empty() && !reading.wake_ups.as_ref().is_some_and(is_fresh) {
                *reading = read_queue(context, pool, accepted, &line).await?;
            }
            if let Some(job) = reading.chosen.pop_front() {
                line.offered.lock().insert(job.clone());
                let line = line.clone();
                return Ok(Some(Offer { job, is_taken: false, context, line }));
            }
            reading.wake_ups.clone()
        };
        let goes_on = match (&front, &mut wake_ups) {
            (None, _) => {
                front = timeout_at(until, line.front.lock()).await.ok();
                front.is_some()
            }
            (_, Some(wake_ups)) => woken(wake_ups, until).await,
            (_, None) => true,
        };
        if !goes_on {
            return Ok(None);
        }
    }
}

async fn read_queue(
    context: &Context,
    pool: &PoolId,
    accepted: &[Phase],
    line: &Line,
) -> Result<Reading> {
    let [any_change, new_job] =
        [Topic::Queue, Topic::Waiting].map(|topic| context.store.notifier().subscribe(topic));
    let offered = line.offered.lock().clone();
    let mut db = context.store.read();
    let cap = pools::service::find_pool(context, &mut db, pool)
        .await?
        .settings
        .cap()
        .unwrap_or(usize::MAX);
    let jobs = db.open_jobs_in(pool).await?;
    let (mut waiting, started): (Vec<&JobRecord>, Vec<_>) =
        jobs.iter().partition(|job| job.stage == JobStage::Waiting && !offered.contains(&job.id));
    waiting.retain(|job| accepted.contains(&job.phase));
    let count = jobs.len().div_ceil(JOBS_READ_FOR_A_CHOICE).min(cap.saturating_sub(started.len()));
    let chosen = choose(&mut waiting, &started, count);
    let wake_ups = if waiting.is_empty() {
        Some(new_job)
    } else {
        // If none was chosen, the pool is at its cap.
        chosen.is_empty().then_some(any_change)
    };
    Ok(Reading { chosen, wake_ups })
}

/// Chooses up to `count` jobs, each the oldest of the workspace that has the fewest agents.
fn choose(waiting: &mut Vec<&JobRecord>, started: &[&JobRecord], count: usize) -> VecDeque<JobId> {
    let (mut agents, mut chosen) = (HashMap::new(), VecDeque::new());
    started.iter().for_each(|job| *agents.entry(&job.workspace).or_insert(0) += 1);
    while chosen.len() < count {
        let rank = |job: &JobRecord| (job.low_priority, agents.get(&job.workspace).copied());
        let best = (0..waiting.len()).min_by_key(|index| rank(waiting[*index]));
        // A low-priority job is not chosen ahead of time, since a person's job may come first.
        let Some(best) = best.filter(|best| chosen.is_empty() || !waiting[*best].low_priority)
        else {
            break;
        };
        let job = waiting.remove(best);
        *agents.entry(&job.workspace).or_insert(0) += 1;
        chosen.push_back(job.id.clone());
    }
    chosen
}
