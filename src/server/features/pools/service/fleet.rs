//! Which launcher serves a pool, and whether the pool has room for another agent.

use super::manage::find_pool;
use crate::dispatch::Fleet;
use crate::server::base::{Context, Failure, PoolId, Result};
use crate::server::change::Change;
use crate::server::features::pools::records::AgentPool;

/// Whether the pool may start another agent. On every replica, that holds until this change ends.
pub async fn has_room_in(change: &mut Change<'_>, pool: &PoolId, cap: usize) -> Result<bool> {
    change.db.exclusive(pool.as_str()).await?;
    Ok(change.db.count_started_jobs(pool).await? < cap)
}

pub fn fleet_for(context: &Context, pool: &AgentPool) -> Box<dyn Fleet> {
    if pool.is_default() {
        context.fleets.of_default_pool()
    } else {
        context.fleets.of_pool(&pool.name, &pool.settings)
    }
}

pub async fn fleet_of(context: &Context, pool: &PoolId) -> Result<Box<dyn Fleet>> {
    Ok(fleet_for(context, &find_pool(context, &mut context.store.read(), pool).await?))
}

/// Stops the Nomad job or the process of a lost agent, unless its pool has been deleted.
pub async fn stop_lost_child(context: &Context, pool: &PoolId, child: &str) -> Result<()> {
    let fleet = match fleet_of(context, pool).await {
        Err(failure) if failure.is_refusal() => return Ok(()),
        fleet => fleet?,
    };
    fleet.stop(child).await.map_err(|problem| {
        let risk = "may still be applying, and cannot be stopped";
        Failure::conflict(format!("the lost agent {child} {risk}: {problem}"))
    })
}
