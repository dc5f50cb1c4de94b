//! Blobs that no row refers to: from before their upload until one does, and after the last has
//! gone. Only these are ever swept, so a wrong or an old database cannot empty a bucket.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use parking_lot::Mutex;
use sqlx::{AssertSqlSafe, Row, query};

use super::batch::Write;
use super::{BlobId, Db, Store};
use crate::server::failure::{Failure, Result};

/// How long after it began an upload counts as orphaned.
const ORPHAN_AGE: Duration = Duration::from_secs(24 * 60 * 60);
/// Far more than the replicas' clocks differ by.
const CLOCK_MARGIN: Duration = Duration::from_secs(60 * 60);
const SWEEP_BATCH: i64 = 200;
const DELETES_AT_ONCE: usize = 8;
const ROWS_IN_INSERT: usize = 32;
const MAX_RESERVED_AT_ONCE: usize = 256;
const SPARES_LAST: Duration = Duration::from_secs(5);

/// Names that are reserved and not yet used. The sweep forgets those that never are.
#[derive(Default)]
pub(super) struct SpareNames {
    stock: Mutex<Stock>,
    /// Held by the one upload that reserves for others.
    refill: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Stock {
    names: VecDeque<BlobId>,
    /// The size and the time of the last reservation.
    count: usize,
    since: Option<Instant>,
}

impl Stock {
    /// A name if there is one, and how many more to reserve now.
    fn take(&mut self) -> (Option<BlobId>, usize) {
        if self.since.is_none_or(|since| since.elapsed() >= SPARES_LAST) {
            *self = Self::default();
        }
        let name = self.names.pop_front();
        // At the highest rate it is refilled early, or each upload would commit while one waits.
        let runs_low = self.count == MAX_RESERVED_AT_ONCE && self.names.len() < self.count / 2;
        let wanted = (2 * self.count).clamp(1, MAX_RESERVED_AT_ONCE);
        let is_due = name.is_none() || runs_low;
        (name, if is_due { wanted } else { 0 })
    }
}

impl Db {
    pub(super) async fn loosen_blob(&mut self, id: &BlobId, keep_for: Duration) -> Result<()> {
        let sql = "INSERT INTO loose_blobs (id, delete_at) VALUES ($1, $2) ON CONFLICT DO NOTHING";
        let values =
            vec![id.as_str().into(), (Timestamp::now() + keep_for).as_millisecond().into()];
        self.write_soon(Write { table: "loose_blobs", row: None, sql, values }).await
    }

    async fn reserve_names(&mut self, ids: &[BlobId]) -> Result<()> {
        let delete_at = (Timestamp::now() + ORPHAN_AGE).as_millisecond();
        for ids in ids.chunks(ROWS_IN_INSERT) {
            let rows: Vec<_> = (0..ids.len()).map(|row| format!("(${}, $1)", row + 2)).collect();
            let insert = query(AssertSqlSafe(format!(
                "INSERT INTO loose_blobs (id, delete_at) VALUES {} ON CONFLICT DO NOTHING",
                rows.join(", ")
            )));
            let insert = insert.bind(delete_at);
            self.execute(ids.iter().fold(insert, |insert, id| insert.bind(id.as_str()))).await?;
        }
        Ok(())
    }

    /// Fails if a sweep may have come near it.
    pub(super) async fn fasten_blob(&mut self, id: &BlobId) -> Result<()> {
        let delete =
            query("DELETE FROM loose_blobs WHERE id = $1 AND delete_at > $2 RETURNING delete_at");
        let safe = (Timestamp::now() + CLOCK_MARGIN).as_millisecond();
        let found = self.rows_in("loose_blobs", delete.bind(id.as_str()).bind(safe)).await?;
        found
            .first()
            .map(drop)
            .ok_or_else(|| Failure::conflict("the upload took too long; send it again"))
    }
}

impl Store {
    /// A new name that is loose. While uploads come thick and fast, one commit reserves many.
    pub(super) async fn reserve_blob(&self) -> Result<BlobId> {
        let spares = &self.0.spare_names;
        let (spare, count) = spares.stock.lock().take();
        // No upload waits for another's reservation.
        let Some(Ok(_refilling)) = (count > 0).then(|| spares.refill.try_lock()) else {
            if let Some(id) = spare {
                return Ok(id);
            }
            let id = BlobId::random();
            return self.reserve(std::slice::from_ref(&id)).await.map(|()| id);
        };
        let mut names: Vec<_> = (0..count).map(|_| BlobId::random()).collect();
        if let Err(failure) = self.reserve(&names).await {
            return spare.ok_or(failure);
        }
        let id = spare.unwrap_or_else(|| names.swap_remove(0));
        let mut stock = spares.stock.lock();
        stock.names.extend(names);
        (stock.count, stock.since) = (count, Some(Instant::now()));
        Ok(id)
    }

    async fn reserve(&self, names: &[BlobId]) -> Result<()> {
        let mut db = self.write_beside_others().await?;
        db.reserve_names(names).await?;
        db.commit().await
    }

    /// Deletes the loose blobs whose time has come.
    pub async fn sweep_blobs(&self) -> Result<()> {
        loop {
            let select = query("SELECT id FROM loose_blobs WHERE delete_at <= $1 LIMIT $2");
            let select = select.bind(Timestamp::now().as_millisecond()).bind(SWEEP_BATCH);
            let mut due = Vec::new();
            for row in self.read().rows(select).await? {
                let id: String = row.try_get(0)?;
                due.push(BlobId::try_from(id).map_err(Failure::storage)?);
            }
            if due.is_empty() {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reservations_double_when_they_run_out_and_the_largest_is_renewed_early() {
        let take = |count, left, age| {
            let names = (0..left).map(|_| BlobId::random()).collect();
            let (name, wanted) = Stock { names, count, since: Some(Instant::now() - age) }.take();
            (name.is_some(), wanted)
        };
        let (most, fresh) = (MAX_RESERVED_AT_ONCE, Duration::ZERO);
        assert_eq!(take(4, 1, fresh), (true, 0));
        assert_eq!(take(4, 0, fresh), (false, 8));
        assert_eq!(take(most, most, fresh), (true, 0));
        assert_eq!(take(most, most / 2, fresh), (true, most));
        assert_eq!(take(most, most, SPARES_LAST), (false, 1));
    }
}
