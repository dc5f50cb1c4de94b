//! Makes the server's pools those of the site. The default pool is made of the server's settings.

use futures_util::future::join_all;
use serde_json::json;

use super::jobs::AGENT;
use super::record::Site;
use super::values::DEFAULT_POOL;
use crate::checks::Finding;
use crate::client::{Api, Resource, canary};
use crate::problem::{Explain, Problem, Result};

async fn listed(api: &Api) -> Result<Vec<Resource>> {
    api.list(&api.all("agent-pools"), &[]).await
}

/// Creates or updates each pool, and adds the ids of the new ones to `created`.
pub async fn store(site: &Site, api: &Api, created: &mut Vec<String>) -> Result<()> {
    let existing = listed(api).await?;
    for name in site.values.pools().into_iter().filter(|name| *name != DEFAULT_POOL) {
        let namespace = site.values.namespace_of(name);
        let cap = site.values.of_pool(name, "max_agents").and_then(|cap| cap.parse::<u32>().ok());
        let attributes = json!({"name": name, "nomad-namespace": namespace, "nomad-job": AGENT, "max-agents": cap});
        let data = json!({"type": "agent-pools", "attributes": attributes});
        match existing.iter().find(|pool| pool.text("name") == name) {
            Some(pool) if pool.text("nomad-namespace") != namespace => {
                return Err(Problem::new(format!("the server has another pool named {name}"))
                    .hint("choose another name, or give this one that pool's `namespace`"));
            }
            Some(pool) => drop(api.update(&["agent-pools", &pool.id], data).await?),
            None => created.push(api.create(&api.all("agent-pools"), data).await?.id),
        }
    }
    Ok(())
}

/// Fails if a workspace uses a pool that `site` no longer has.
pub async fn require_unused(previous: &Site, site: &Site, api: &Api) -> Result<()> {
    let (old, new) = (previous.values.pools(), site.values.pools());
    let is_kept_by_users = |pool: &&Resource| {
        let name = pool.text("name");
        old.contains(name) && !new.contains(name) && !pool.all_related("workspaces").is_empty()
    };
    match listed(api).await?.iter().find(is_kept_by_users) {
        None => Ok(()),
        Some(pool) => Err(Problem::new(format!("workspaces use the pool {}", pool.text("name")))
            .hint("give them another with `outrider workspace update NAME --pool POOL`")),
    }
}

/// A failure for each of the site's pools that the server lacks.
pub async fn missing(site: &Site, api: &Api) -> Result<Vec<Finding>> {
    let (existing, mut pools) = (listed(api).await?, site.values.pools());
    pools.retain(|name| existing.iter().all(|pool| pool.text("name") != *name));
    let finding = |name| {
        let problem = Problem::new(format!("the server lacks the site's pool {name}"));
        Finding::failed(problem.hint("`outrider install` adds it"))
    };
    Ok(pools.into_iter().map(finding).collect())
}

/// The server refuses to delete a pool that a workspace uses.
pub async fn delete(api: &Api, name: &str) -> Result<()> {
    for pool in listed(api).await?.iter().filter(|pool| pool.text("name") == name) {
        api.delete(&["agent-pools", &pool.id])
            .await
            .explain(format_args!("cannot remove the pool {name}"))?;
    }
    Ok(())
}

/// Runs a canary in each of the site's own pools. Another pool's trouble holds up no change.
pub async fn check(site: &Site, api: &Api) -> Result<Vec<Finding>> {
    let mut pools = listed(api).await?;
    pools.retain(|pool| site.values.pools().contains(pool.text("name")));
    Ok(join_all(pools.iter().map(|pool| canary::check_pool(api, pool)))
        .await
        .into_iter()
        .flatten()
        .collect())
}
