//! A handle for queries: on the readers, or inside a transaction.

use std::collections::HashSet;
use std::sync::atomic::Ordering;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, Row, query};

use super::batch::{Batch, Write};
use super::cipher::Cipher;
use super::database::{Query, advisory_lock};
use super::held::Held;
use super::lending::Session;
use super::{BlobId, NewBlob, Store};
use crate::server::failure::{Failure, Result};
use crate::server::notifier::Topic;

/// Dropping it before `commit` undoes its writes.
pub struct Db {
    store: Store,
    transaction: Option<Session>,
    batch: Batch,
    lost_writes: bool,
    pub(super) held: Held,
    last_instant: Timestamp,
    news: HashSet<Topic>,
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
            lost_writes: false,
            held: Held::default(),
            last_instant: Timestamp::UNIX_EPOCH,
            news: HashSet::new(),
            new_blobs: Vec::new(),
            unused_blobs: Vec::new(),
        }
    }

    /// The statements are sent by hand: when the disk is full SQLite rolls back by itself, which
    /// sqlx's own count of nested transactions does not follow.
    pub async fn write(&self) -> Result<Db> {
        let mut db = self.writer().await?;
        db.send(query(if self.is_shared() { "BEGIN" } else { "BEGIN IMMEDIATE" })).await?;
        Ok(db)
    }

    /// Begins with `select`, which takes `id`, and makes other writers of its rows wait.
    pub(super) async fn write_locking(&self, select: &str, id: &str) -> Result<(Db, Vec<AnyRow>)> {
        let (mut db, sql) = match self.is_shared() {
            true => (self.write().await?, format!("{select} FOR NO KEY UPDATE")),
            false => (self.writer().await?, format!("BEGIN IMMEDIATE; {select}")),
        };
        let rows = db.send(query(AssertSqlSafe(sql)).bind(id)).await?;
        Ok((db, rows))
    }

    /// One statement, which is its own transaction.
    pub(super) async fn write_alone(&self, statement: Query) -> Result<Vec<AnyRow>> {
        self.noting_failure(async { self.0.writers.session().await?.rows(statement).await }.await)
    }

    async fn writer(&self) -> Result<Db> {
        let mut db = self.read();
        db.transaction = Some(self.noting_failure(self.0.writers.session().await)?);
        Ok(db)
    }

    fn noting_failure<T>(&self, result: sqlx::Result<T>) -> Result<T> {
        result.map_err(Failure::from).inspect_err(|failure| {
            self.0.failed.fetch_or(failure.status.is_server_error(), Ordering::SeqCst);
        })
    }
}

impl Db {
    pub(super) async fn rows(&mut self, query: Query) -> Result<Vec<AnyRow>> {
        self.send_batch().await?;
        self.send(query).await
    }

    /// For a query that involves `table` alone, and so may pass the writes to others.
    pub(super) async fn rows_in(&mut self, table: &str, query: Query) -> Result<Vec<AnyRow>> {
        match self.batch.changes(table) {
            true => self.rows(query).await,
            false => self.send(query).await,
        }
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
        let sent = self.send(writes).await;
        // A caller may take this for the failure of its own query, and go on.
        self.lost_writes |= sent.is_err();
        sent.map(drop)
    }

    async fn send(&mut self, query: Query) -> Result<Vec<AnyRow>> {
        self.store.noting_failure(match &mut self.transaction {
            Some(session) => session.rows(query).await,
            None => async { self.store.0.readers.session().await?.rows(query).await }.await,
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
        self.loosen_blobs(&self.unused_blobs.clone(), delay).await?;
        if self.lost_writes {
            return Err(Failure::storage(std::io::Error::other("an earlier write failed")));
        }
        if self.is_shared() {
            self.send_batch().await?;
        }
        // In a task, so that a client that hangs up cannot part a commit from its wake-ups.
        let commit = tokio::spawn(async move {
            // Only SQLite's last writes are still to be sent.
            let commit = self.batch.script_ending_with("COMMIT");
            let result = self.send(commit).await;
            // After any other failure the commit may yet have reached the disk.
            if !result.as_ref().is_err_and(Failure::is_disk_full) {
                self.new_blobs.drain(..).for_each(NewBlob::keep);
                self.news.drain().for_each(|topic| self.store.broadcast(topic));
            }
            result?;
            self.transaction = None;
            if delay.is_zero() {
                self.unused_blobs.drain(..).for_each(|id| self.store.blobs().delete_soon(id));
            }
            Ok(())
        });
        commit.await.map_err(Failure::storage)?
    }
}

impl Drop for Db {
    fn drop(&mut self) {
        if let Some(session) = self.transaction.take() {
            tokio::spawn(session.roll_back());
        }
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
