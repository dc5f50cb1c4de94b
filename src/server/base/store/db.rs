//! A handle for queries: on the readers, or inside a transaction.

use std::collections::HashSet;
use std::sync::atomic::Ordering;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::Row;
use sqlx::any::AnyRow;

use super::blobs::NewBlob;
use super::cipher::Cipher;
use super::database::{Query, advisory_lock};
use super::handle::Store;
use super::paging::{Listing, Page};
use super::transaction::Transaction;
use crate::server::base::failure::{Failure, Result};
use crate::server::base::ids::BlobId;
use crate::server::base::notifier::Topic;

/// Runs queries. Dropping it before `commit` undoes its writes.
pub struct Db {
    store: Store,
    transaction: Option<Transaction>,
    /// The first failure in the transaction. SQLite may have ended it, so nothing is sent after that.
    failure: Option<Failure>,
    last_instant: Timestamp,
    topics: HashSet<Topic>,
    after_commit: Vec<Box<dyn FnOnce() + Send + Sync>>,
    new_blobs: Vec<NewBlob>,
    unused_blobs: Vec<BlobId>,
}

impl Store {
    /// Returns a handle for reading, outside any transaction.
    pub fn read(&self) -> Db {
        Db {
            store: self.clone(),
            transaction: None,

            failure: None,

            last_instant: Timestamp::UNIX_EPOCH,
            topics: HashSet::new(),
            after_commit: Vec::new(),
            new_blobs: Vec::new(),
            unused_blobs: Vec::new(),
        }
    }

    /// Begins a transaction.
    pub async fn write(&self) -> Result<Db> {
        let begin = if self.is_shared() { "BEGIN" } else { "BEGIN IMMEDIATE" };
        let begun = Transaction::begin(&self.0.writers, begin).await.map_err(Failure::from);
        Ok(Db { transaction: Some(self.noting_failure(begun)?), ..self.read() })
    }

    /// Runs one statement in a transaction of its own.
    pub async fn write_one(&self, statement: Query) -> Result<Vec<AnyRow>> {
        let mut db = self.write().await?;
        let rows = db.rows(statement).await?;
        db.commit().await.map(|()| rows)
    }

    fn noting_failure<T>(&self, result: Result<T>) -> Result<T> {
        result.inspect_err(|failure| {
            self.0.failed.fetch_or(!failure.is_refusal(), Ordering::SeqCst);
        })
    }
}

impl Db {
    pub async fn rows(&mut self, query: Query) -> Result<Vec<AnyRow>> {
        self.failure.clone().map_or(Ok(()), Err)?;
        let rows = match &mut self.transaction {
            Some(transaction) => transaction.rows(query).await,
            None => self.store.0.readers.read(query).await,
        };
        let rows = self.store.noting_failure(rows.map_err(Failure::from));
        if self.transaction.is_some() {
            self.failure = rows.as_ref().err().cloned();
        }
        rows
    }

    /// Returns the current time, at least a microsecond after the one that this handle last gave,
    /// so that events keep their order.
    pub fn next_instant(&mut self) -> Timestamp {
        self.last_instant = Timestamp::now().max(self.last_instant + Duration::from_micros(1));
        self.last_instant
    }

    pub fn cipher(&self) -> &Cipher {
        &self.store.0.cipher
    }

    /// Makes other transactions that call this with `name` wait until this one ends.
    pub async fn exclusive(&mut self, name: &str) -> Result<()> {
        if self.store.is_shared() { self.execute(advisory_lock(name)).await } else { Ok(()) }
    }

    pub async fn execute(&mut self, query: Query) -> Result<()> {
        debug_assert!(self.transaction.is_some(), "a write outside a transaction");
        self.rows(query).await.map(drop)
    }

    /// The first column of the first row, unless it is null or there is no row.
    pub async fn number(&mut self, query: Query) -> Result<Option<i64>> {
        let rows = self.rows(query).await?;
        Ok(rows.first().map(|row| row.try_get::<Option<i64>, _>(0)).transpose()?.flatten())
    }

    pub async fn all<T: DeserializeOwned>(&mut self, query: Query) -> Result<Vec<T>> {
        self.rows(query).await?.iter().map(from_body).collect()
    }

    pub async fn first<T: DeserializeOwned>(&mut self, query: Query) -> Result<Option<T>> {
        Ok(self.all(query).await?.into_iter().next())
    }

    /// Reads one page and the total count. The last two parameters of `items` are its limit and
    /// offset.
    pub async fn listing<T: DeserializeOwned>(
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
        self.topics.insert(topic);
    }

    /// Runs `callback` after the commit, so that logs and metrics never report what was undone.
    pub fn after_commit(&mut self, callback: impl FnOnce() + Send + Sync + 'static) {
        self.after_commit.push(Box::new(callback));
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

    /// Commits, then runs the callbacks and sends the wake-ups.
    pub async fn commit(mut self) -> Result<()> {
        for id in self.new_blobs.iter().map(|blob| blob.id().clone()).collect::<Vec<_>>() {
            self.mark_referenced(&id).await?;
        }
        let delay = self.store.0.deletion_delay;
        for id in self.unused_blobs.clone() {
            self.mark_orphaned(&id, delay).await?;
        }
        self.failure.clone().map_or(Ok(()), Err)?;

        let Some(transaction) = self.transaction.take() else { return Ok(()) };
        // This runs in a task, so that the wake-ups follow the commit even if the client hangs up.
        let commit = tokio::spawn(async move {
            let result =
                self.store.noting_failure(transaction.commit().await.map_err(Failure::from));
            if result.is_ok() {
                self.after_commit.drain(..).for_each(|callback| callback());
            }
            // Unless the failure rules it out, the commit may still have reached the disk.
            if !result.as_ref().is_err_and(|failure| failure.rules_out_commit) {
                self.new_blobs.drain(..).for_each(NewBlob::keep);
                self.topics.drain().for_each(|topic| self.store.broadcast(topic));
            }
            result?;
            if delay.is_zero()
                && !self.unused_blobs.is_empty()
                && !self.store.are_blobs_held().await.unwrap_or(true)
            {
                self.unused_blobs.drain(..).for_each(|id| self.store.blobs().delete_soon(id));
            }
            Ok(())
        });
        commit.await.map_err(Failure::storage)?
    }

    /// Makes `select` lock the rows that it reads until the transaction ends. On SQLite a
    /// transaction already has the whole database to itself.
    pub fn locking(&self, select: &'static str) -> Query {
        let lock = if self.store.is_shared() { "FOR NO KEY UPDATE" } else { "" };
        sqlx::query(sqlx::AssertSqlSafe(format!("{select} {lock}")))
    }

    pub fn is_in_transaction(&self) -> bool {
        self.transaction.is_some()
    }
}

pub fn to_body(record: &impl Serialize) -> Result<String> {
    serde_json::to_string(record).map_err(Failure::storage)
}

pub fn from_body<T: DeserializeOwned>(row: &AnyRow) -> Result<T> {
    from_column(row, "body")
}

pub fn from_column<T: DeserializeOwned>(row: &AnyRow, name: &str) -> Result<T> {
    serde_json::from_str(row.try_get(name)?).map_err(Failure::storage)
}
