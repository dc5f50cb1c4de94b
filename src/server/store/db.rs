//! A handle for queries: on the readers, or inside a transaction.

use std::collections::HashSet;
use std::sync::atomic::Ordering;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::Row;
use sqlx::any::AnyRow;

use super::batch::{Batch, Write};
use super::cipher::Cipher;
use super::database::{Query, advisory_lock};
use super::held::Held;
use super::lookups::Table;
use super::row_locks::RowLock;
use super::transaction::{Transaction, Writers};
use super::{BlobId, NewBlob, Store};
use crate::server::failure::{Failure, Result};
use crate::server::notifier::Topic;

/// Dropping it before `commit` undoes its writes.
pub struct Db {
    store: Store,
    transaction: Option<Transaction>,
    batch: Batch,
    /// Of a statement in the transaction, which SQLite may have ended. Nothing is sent after it.
    failure: Option<Failure>,
    pub(super) held: Held,
    last_instant: Timestamp,
    news: HashSet<Topic>,
    after_commit: Vec<Box<dyn FnOnce() + Send + Sync>>,
    new_blobs: Vec<NewBlob>,
    unused_blobs: Vec<BlobId>,
}

/// Numbered from 1.
#[derive(Clone, Copy)]
pub struct Page {
    pub number: u32,
    pub size: u32,
}

pub struct Listing<T> {
    pub items: Vec<T>,
    pub total: i64,
}

impl Store {
    pub fn read(&self) -> Db {
        Db {
            store: self.clone(),
            transaction: None,
            batch: Batch::default(),
            failure: None,
            held: Held::default(),
            last_instant: Timestamp::UNIX_EPOCH,
            news: HashSet::new(),
            after_commit: Vec::new(),
            new_blobs: Vec::new(),
            unused_blobs: Vec::new(),
        }
    }

    pub async fn write(&self) -> Result<Db> {
        Ok(self.inside(self.noting_failure(self.0.writers.begin().await)?))
    }

    /// For a caller that commits whatever it reads. On SQLite it may share the commit.
    pub(super) async fn write_beside_others(&self) -> Result<Db> {
        Ok(self.inside(self.noting_failure(self.0.writers.begin_beside_others().await)?))
    }

    /// Begins by reading the row of `lock`, for which its other writers then wait.
    pub(super) async fn write_locking(
        &self,
        lock: RowLock,
        id: &str,
    ) -> Result<(Db, Option<AnyRow>)> {
        let (transaction, row) = self.noting_failure(self.0.writers.lock(lock, id).await)?;
        Ok((self.inside(transaction), row))
    }

    /// One statement, committed.
    pub(super) async fn write_one(&self, statement: Query) -> Result<Vec<AnyRow>> {
        if let Writers::Postgres(pool) = &self.0.writers {
            return self.noting_failure(pool.rows(statement).await.map_err(Failure::from));
        }
        let mut db = self.write_beside_others().await?;
        let rows = db.rows(statement).await?;
        db.commit().await.map(|()| rows)
    }

    fn inside(&self, transaction: Transaction) -> Db {
        Db { transaction: Some(transaction), ..self.read() }
    }

    fn noting_failure<T>(&self, result: Result<T>) -> Result<T> {
        result.inspect_err(|failure| {
            self.0.failed.fetch_or(failure.status.is_server_error(), Ordering::SeqCst);
        })
    }
}

impl Db {
    pub(super) async fn rows(&mut self, query: Query) -> Result<Vec<AnyRow>> {
        self.send_batch().await?;
        self.rows_ahead_of_batch(query).await
    }

    /// For a query that involves `table` alone, and so may overtake the writes to other tables.
    pub(super) async fn rows_in(&mut self, table: &str, query: Query) -> Result<Vec<AnyRow>> {
        self.send_writes_to(table).await?;
        self.rows_ahead_of_batch(query).await
    }

    pub(super) async fn row_with(&mut self, table: Table, id: &str) -> Result<Option<AnyRow>> {
        match self.store.0.lookups.as_ref().filter(|_| self.transaction.is_none()) {
            Some(lookups) => self.store.noting_failure(lookups.find(table, id).await),
            None => Ok(self.rows_in(table.name, table.select(id)).await?.pop()),
        }
    }

    pub(super) async fn find<T: DeserializeOwned>(
        &mut self,
        table: Table,
        id: &str,
    ) -> Result<Option<T>> {
        self.row_with(table, id).await?.as_ref().map(from_body).transpose()
    }

    /// For a write to `table` that must see the earlier ones.
    pub(super) async fn send_writes_to(&mut self, table: &str) -> Result<()> {
        if self.batch.changes(table) { self.send_batch().await } else { Ok(()) }
    }

    /// Its failure may be reported by a later call, at the latest by `commit`.
    pub(super) async fn write_soon(&mut self, write: Write) -> Result<()> {
        debug_assert!(self.transaction.is_some(), "a write outside a transaction");
        self.batch.add(write);
        if self.batch.is_full() { self.send_batch().await } else { Ok(()) }
    }

    async fn send_batch(&mut self) -> Result<()> {
        let writes = match self.store.is_shared() {
            true => self.batch.for_postgres(),
            false => self.batch.for_sqlite(),
        };
        let Some(writes) = writes else { return Ok(()) };
        self.rows_ahead_of_batch(writes).await.map(drop)
    }

    /// It does not see the writes that wait in the batch.
    pub(super) async fn rows_ahead_of_batch(&mut self, query: Query) -> Result<Vec<AnyRow>> {
        self.failure.clone().map_or(Ok(()), Err)?;
        self.store.noting_failure(match &mut self.transaction {
            Some(transaction) => transaction
                .rows(query)
                .await
                .inspect_err(|failure| self.failure = Some(failure.clone())),
            None => self.store.0.readers.read(query).await.map_err(Failure::from),
        })
    }

    /// Now, for events that are ordered by their microsecond. No two get the same.
    pub(super) fn next_instant(&mut self) -> Timestamp {
        self.last_instant = Timestamp::now().max(self.last_instant + Duration::from_micros(1));
        self.last_instant
    }

    /// Whether other transactions may be writing meanwhile.
    pub(super) fn is_shared(&self) -> bool {
        self.store.is_shared()
    }

    pub(super) fn cipher(&self) -> &Cipher {
        &self.store.0.cipher
    }

    /// Makes other transactions that call this with `name` wait until this one ends.
    pub async fn exclusive(&mut self, name: &str) -> Result<()> {
        match self.store.is_shared() {
            true => self.execute(advisory_lock(name)).await,
            false => Ok(()),
        }
    }

    pub(super) async fn execute(&mut self, query: Query) -> Result<()> {
        debug_assert!(self.transaction.is_some(), "a write outside a transaction");
        self.rows(query).await.map(drop)
    }

    /// The first column of the first row, unless it is null or there is no row.
    pub(super) async fn number(&mut self, query: Query) -> Result<Option<i64>> {
        let rows = self.rows(query).await?;
        Ok(rows.first().map(|row| row.try_get::<Option<i64>, _>(0)).transpose()?.flatten())
    }

    pub(super) async fn all<T: DeserializeOwned>(&mut self, query: Query) -> Result<Vec<T>> {
        self.rows(query).await?.iter().map(from_body).collect()
    }

    pub(super) async fn all_in<T: DeserializeOwned>(
        &mut self,
        table: &str,
        query: Query,
    ) -> Result<Vec<T>> {
        self.rows_in(table, query).await?.iter().map(from_body).collect()
    }

    pub(super) async fn first<T: DeserializeOwned>(&mut self, query: Query) -> Result<Option<T>> {
        Ok(self.all(query).await?.into_iter().next())
    }

    /// The last two parameters of `items` are its limit and offset.
    pub(super) async fn listing<T: DeserializeOwned>(
        &mut self,
        count: Query,
        items: Query,
        page: Page,
    ) -> Result<Listing<T>> {
        let size = i64::from(page.size);
        let items = items.bind(size).bind(size * (i64::from(page.number) - 1));
        Ok(Listing { total: self.number(count).await?.unwrap_or(0), items: self.all(items).await? })
    }

    /// Wakes those who wait on `topic`, after the commit.
    pub fn announce(&mut self, topic: Topic) {
        self.news.insert(topic);
    }

    /// For logs and metrics, which must not tell of what was then undone.
    pub fn after_commit(&mut self, tell: impl FnOnce() + Send + Sync + 'static) {
        self.after_commit.push(Box::new(tell));
    }

    /// Keeps the blob if this transaction commits.
    pub fn adopt(&mut self, blob: NewBlob) -> BlobId {
        let id = blob.id().clone();
        self.new_blobs.push(blob);
        id
    }

    /// Deletes the blobs after the commit.
    pub fn release(&mut self, blobs: impl IntoIterator<Item = BlobId>) {
        self.unused_blobs.extend(blobs);
    }

    pub async fn commit(mut self) -> Result<()> {
        for id in self.new_blobs.iter().map(|blob| blob.id().clone()).collect::<Vec<_>>() {
            self.fasten_blob(&id).await?;
        }
        let delay = self.store.0.deletion_delay;
        for id in self.unused_blobs.clone() {
            self.loosen_blob(&id, delay).await?;
        }
        self.failure.clone().map_or(Ok(()), Err)?;
        if self.is_shared() {
            self.send_batch().await?;
        }
        let Some(transaction) = self.transaction.take() else { return Ok(()) };
        // In a task, so that a client that hangs up cannot part a commit from its wake-ups.
        let commit = tokio::spawn(async move {
            let result = self.store.noting_failure(transaction.commit(&mut self.batch).await);
            if result.is_ok() {
                self.after_commit.drain(..).for_each(|tell| tell());
            }
            // After any other failure the commit may yet have reached the disk.
            if !result.as_ref().is_err_and(|failure| failure.rules_out_commit) {
                self.new_blobs.drain(..).for_each(NewBlob::keep);
                self.news.drain().for_each(|topic| self.store.broadcast(topic));
            }
            result?;
            if delay.is_zero() {
                self.unused_blobs.drain(..).for_each(|id| self.store.blobs().delete_soon(id));
            }
            Ok(())
        });
        commit.await.map_err(Failure::storage)?
    }
}

pub(super) fn to_body(record: &impl Serialize) -> Result<String> {
    serde_json::to_string(record).map_err(Failure::storage)
}

pub(super) fn from_body<T: DeserializeOwned>(row: &AnyRow) -> Result<T> {
    from_column(row, "body")
}

pub(super) fn from_column<T: DeserializeOwned>(row: &AnyRow, name: &str) -> Result<T> {
    serde_json::from_str(row.try_get(name)?).map_err(Failure::storage)
}
