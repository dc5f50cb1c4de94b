//! Brings columns up to date in batches. Each batch is committed, so a pass that is cut short is
//! continued by the next.

use std::time::Duration;

use super::queries;
use crate::server::base::{Result, Store, Topic};

const PAUSE: Duration = Duration::from_secs(60);

pub async fn reindex(store: &Store) -> Result<()> {
    reindex_workspaces(store).await?;
    reindex_runs(store).await
}

/// Follows what replicas of an earlier release write during an upgrade. They announce none of it.
pub async fn keep_reindexing(store: &Store) {
    while store.is_shared() {
        tokio::time::sleep(PAUSE).await;
        if let Err(failure) = reindex(store).await {
            tracing::warn!("cannot update the columns of lists now: {failure}");
        }
    }
}

async fn reindex_workspaces(store: &Store) -> Result<()> {
    if !queries::has_stale_workspaces(&mut store.read()).await? {
        return Ok(());
    }
    let mut after = Some(String::new());
    while let Some(id) = after {
        let mut db = store.write().await?;
        let batch = queries::lock_stale_workspaces(&mut db, &id).await?;
        for (workspace, revision) in &batch.stale {
            db.save_workspace(workspace, *revision).await?;
            db.announce(Topic::Schedule);
        }
        db.commit().await?;
        after = batch.last_id;
    }
    Ok(())
}

async fn reindex_runs(store: &Store) -> Result<()> {
    let mut after = Some(String::new());
    while let Some(id) = after {
        let batch = queries::stale_runs(&mut store.read(), &id).await?;
        // An open run gets a transaction of its own. A change may write several open runs, and
        // could deadlock with a transaction that holds one of them and waits for another.
        let groups = batch.stale.chunk_by(|(one, _), (next, _)| {
            one.life.status.is_final() && next.life.status.is_final()
        });
        for group in Vec::from_iter(groups) {
            let mut db = store.write().await?;
            for (run, body) in group {
                db.index_run(run, body).await?;
            }
            db.commit().await?;
        }
        after = batch.last_id;
    }
    Ok(())
}
