//! Blobs that no row refers to: from before their upload until one does, and after the last has
//! gone. Only these are ever swept, so a wrong or an old database cannot empty a bucket.

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use sqlx::{Row, query};

use super::db::Db;
use super::handle::Store;
use crate::server::base::failure::{Failure, Result};
use crate::server::base::ids::BlobId;

/// How long after an upload began its blob may be swept, if no row refers to it.
const ORPHAN_AGE: Duration = Duration::from_secs(24 * 60 * 60);
/// This margin is far more than the replicas' clocks differ by.
const CLOCK_MARGIN: Duration = Duration::from_secs(60 * 60);
const SWEEP_BATCH: i64 = 200;
const DELETES_AT_ONCE: usize = 8;

impl Db {
    /// Lets a sweep delete the blob once `keep_for` has passed.
    pub(super) async fn mark_orphaned(&mut self, id: &BlobId, keep_for: Duration) -> Result<()> {
        let insert =
            query("INSERT INTO loose_blobs (id, delete_at) VALUES ($1, $2) ON CONFLICT DO NOTHING");
        let delete_at = (Timestamp::now() + keep_for).as_millisecond();
        self.execute(insert.bind(id.as_str()).bind(delete_at)).await
    }

    /// Takes the blob off the list of orphans. Fails if a sweep may be about to delete it, or has.
    pub(super) async fn mark_referenced(&mut self, id: &BlobId) -> Result<()> {
        let delete =
            query("DELETE FROM loose_blobs WHERE id = $1 AND delete_at > $2 RETURNING delete_at");
        let safe = (Timestamp::now() + CLOCK_MARGIN).as_millisecond();
        let found = self.rows(delete.bind(id.as_str()).bind(safe)).await?;
        found
            .first()
            .map(drop)
            .ok_or_else(|| Failure::conflict("the upload took too long; send it again"))
    }
}

impl Store {
    /// Returns an id for an upload. The blob counts as an orphan until a row refers to it.
    pub(super) async fn reserve_blob(&self) -> Result<BlobId> {
        let (id, mut db) = (BlobId::random(), self.write().await?);
        db.mark_orphaned(&id, ORPHAN_AGE).await?;
        db.commit().await.map(|()| id)
    }

    /// Deletes the orphan blobs that are due.
    pub async fn sweep_blobs(&self) -> Result<()> {
        loop {
            let select = query("SELECT id FROM loose_blobs WHERE delete_at <= $1 LIMIT $2");
            let select = select.bind(Timestamp::now().as_millisecond()).bind(SWEEP_BATCH);
            let mut due = Vec::new();
            for row in self.read().rows(select).await? {
                let id: String = row.try_get(0)?;
                due.push(BlobId::try_from(id).map_err(Failure::storage)?);
            }
            if due.is_empty() || self.are_blobs_held().await? {
                return Ok(());
            }
            let delete = |id| async move { self.blobs().delete(&id).await };
            let deleted =
                stream::iter(due.clone()).map(Ok).try_for_each_concurrent(DELETES_AT_ONCE, delete);
            deleted.await.map_err(Failure::storage)?;
            let mut db = self.write().await?;
            for id in due {
                db.execute(query("DELETE FROM loose_blobs WHERE id = $1").bind(id.as_str()))
                    .await?;
            }
            db.commit().await?;
        }
    }
}
