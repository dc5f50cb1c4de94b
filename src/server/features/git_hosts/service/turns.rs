//! Does a chore for each repository when it is due, on one replica at a time.

use std::collections::HashSet;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use jiff::Timestamp;
use tokio_util::task::AbortOnDropHandle;

use crate::server::base::{Context, RepositoryId, Result, Topic};
use crate::server::features::git_hosts::queries::chores::{self, Turn};
use crate::server::features::git_hosts::records::Chore;

const MAX_AT_ONCE: usize = 8;
/// If a replica dies, its turns go to another after this long.
const CLAIM: Duration = Duration::from_secs(15);
const RENEW_AFTER: Duration = Duration::from_secs(4);
const LONGEST_IDLE: Duration = Duration::from_secs(60);

pub fn time_until(time: Timestamp) -> Duration {
    Duration::try_from(time.duration_since(Timestamp::now())).unwrap_or_default()
}

pub fn time_since(time: Timestamp) -> Duration {
    Duration::try_from(Timestamp::now().duration_since(time)).unwrap_or_default()
}

/// Runs until it is dropped. `work` returns how long its next turn can wait.
pub async fn take_turns<F>(context: &Context, chore: Chore, work: impl Fn(RepositoryId) -> F)
where
    F: Future<Output = Result<Duration>> + Send + 'static,
{
    let mut wake_ups = context.store.notifier().subscribe(Topic::Repositories);
    // Without replicas, any claim is that of a process which has died.
    if !context.store.is_shared() {
        let _ = drop_claims(context, chore).await;
    }
    let (mut running, mut busy) = (FuturesUnordered::new(), HashSet::new());
    loop {
        wake_ups.mark_unchanged();
        let mut turns = Vec::new();
        let idle = claim_due(context, chore, &busy, &mut turns).await.unwrap_or(RENEW_AFTER);
        for turn in turns {
            let id = turn.repository.clone();
            let task = tokio::spawn(hold(context.clone(), turn, work(id.clone())));
            let task = AbortOnDropHandle::new(task);
            busy.insert(id.clone());
            running.push(async move { (task.await, id) });
        }
        tokio::select! {
            Ok(()) = wake_ups.changed() => {}
            Some((_, id)) = running.next() => drop(busy.take(&id)),
            () = tokio::time::sleep(idle) => {}
        }
    }
}

async fn drop_claims(context: &Context, chore: Chore) -> Result<()> {
    let mut db = context.store.write().await?;
    chores::drop_claims(&mut db, chore).await?;
    db.commit().await
}

/// Claims what is due, as far as there is room. Returns how long there will be nothing to do.
async fn claim_due(
    context: &Context,
    chore: Chore,
    busy: &HashSet<RepositoryId>,
    turns: &mut Vec<Turn>,
) -> Result<Duration> {
    let next = chores::next(&mut context.store.read(), chore, 2 * MAX_AT_ONCE).await?;
    for (repository, ready) in next.into_iter().filter(|(id, _)| !busy.contains(id)) {
        if busy.len() + turns.len() >= MAX_AT_ONCE {
            return Ok(LONGEST_IDLE);
        }
        if ready > Timestamp::now() {
            return Ok(time_until(ready).min(LONGEST_IDLE));
        }
        let mut db = context.store.write().await?;
        let turn = chores::claim(&mut db, repository, chore, Timestamp::now() + CLAIM).await?;
        db.commit().await?;
        turns.extend(turn);
    }
    // Another replica may have taken these, and will not say so if it dies.
    Ok(CLAIM)
}

/// Does `work` for as long as the turn is this replica's.
async fn hold(context: Context, turn: Turn, work: impl Future<Output = Result<Duration>>) {
    let repository = &turn.repository;
    let pause = tokio::select! {
        done = work => done.unwrap_or_else(|failure| {
            tracing::warn!(%repository, "work on a repository will be tried again: {failure}");
            CLAIM
        }),
        () = keep_renewing(&context, &turn) => return,
    };
    let finish = async {
        let mut db = context.store.write().await?;
        chores::finish(&mut db, &turn, Timestamp::now() + pause).await?;
        db.commit().await
    };
    // If this fails, the claim runs out and the chore is done again.
    let _ = finish.await;
}

/// Returns once the turn is lost, or may be.
async fn keep_renewing(context: &Context, turn: &Turn) {
    let mut until = Timestamp::now() + CLAIM;
    loop {
        tokio::time::sleep(RENEW_AFTER).await;
        let next = Timestamp::now() + CLAIM;
        let renew = async {
            let mut db = context.store.write().await?;
            let is_held = chores::renew(&mut db, turn, next).await?;
            db.commit().await.map(|()| is_held)
        };
        // Alone, a server need not fear that a slow database gives its turn away.
        let patience = if context.store.is_shared() { time_until(until) } else { Duration::MAX };
        match tokio::time::timeout(patience, renew).await {
            Ok(Ok(true)) => until = next,
            Ok(Err(_)) if time_until(until) > RENEW_AFTER => {}
            _ => return,
        }
    }
}
