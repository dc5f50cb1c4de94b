//! Keeps one dispatcher running for each pool.

use std::collections::HashMap;
use std::time::Duration;

use tokio_util::task::AbortOnDropHandle;

use super::fleet::fleet_for;
use super::manage::all_pools;
use super::queue::PoolQueue;
use crate::server::base::{Context, PoolId, Topic};
use crate::server::features::pools::records::AgentPool;

const RETRY_DELAY: Duration = Duration::from_secs(1);

/// A dispatcher keeps no state, so one whose pool has changed is simply replaced.
pub async fn run_dispatchers(context: &Context) {
    let mut news = context.store.notifier().subscribe(Topic::Pools);
    let mut running = HashMap::<PoolId, (AgentPool, AbortOnDropHandle<()>)>::new();
    loop {
        let Ok(pools) = all_pools(context, &mut context.store.read()).await else {
            tokio::time::sleep(RETRY_DELAY).await;
            continue;
        };
        running.retain(|_, (served, _)| pools.contains(served));
        for pool in pools {
            running.entry(pool.id.clone()).or_insert_with(|| {
                let fleet = fleet_for(context, &pool);
                let queue = PoolQueue { context: context.clone(), pool: pool.id.clone() };
                let task = tokio::spawn(async move {
                    queue.context.tasks.keep_running("dispatcher", || fleet.serve(&queue)).await;
                });
                (pool, AbortOnDropHandle::new(task))
            });
        }
        if news.changed().await.is_err() {
            return std::future::pending().await;
        }
    }
}
