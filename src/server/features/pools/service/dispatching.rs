//! Keeps one dispatcher running for each pool.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio_util::task::AbortOnDropHandle;

use super::queue::PoolQueue;
use crate::dispatch::Fleet;
use crate::server::base::{Control, PoolId, Result, Topic, keep_running};
use crate::server::change::Change;
use crate::server::features::pools::records::AgentPool;

const RETRY_DELAY: Duration = Duration::from_secs(1);

impl Control {
    fn fleet(&self, pool: &AgentPool) -> Box<dyn Fleet> {
        match pool.is_default() {
            true => self.fleets.of_default_pool(),
            false => self.fleets.of_pool(&pool.name, &pool.settings),
        }
    }

    pub async fn fleet_of(&self, pool: &PoolId) -> Result<Box<dyn Fleet>> {
        Ok(self.fleet(&self.pool(&mut self.store.read(), pool).await?))
    }

    /// A dispatcher keeps no state, so one whose pool has changed is simply replaced.
    pub async fn keep_dispatching(self: &Arc<Self>) {
        let mut news = self.store.notifier().subscribe(Topic::Pools);
        let mut running = HashMap::<PoolId, (AgentPool, AbortOnDropHandle<()>)>::new();
        loop {
            let Ok(pools) = self.pools(&mut self.store.read()).await else {
                tokio::time::sleep(RETRY_DELAY).await;
                continue;
            };
            running.retain(|_, (served, _)| pools.contains(served));
            for pool in pools {
                running.entry(pool.id.clone()).or_insert_with(|| {
                    let fleet = self.fleet(&pool);
                    let queue = PoolQueue { control: self.clone(), pool: pool.id.clone() };
                    let task = tokio::spawn(async move {
                        keep_running("dispatcher", || fleet.serve(&queue)).await;
                    });
                    (pool, AbortOnDropHandle::new(task))
                });
            }
            if news.changed().await.is_err() {
                return std::future::pending().await;
            }
        }
    }
}

impl Change<'_> {
    /// The answer holds until this change ends, on every replica.
    pub async fn has_room_in(&mut self, pool: &PoolId, cap: usize) -> Result<bool> {
        self.db.exclusive(pool.as_str()).await?;
        Ok(self.db.count_started_jobs(pool).await? < cap)
    }
}
