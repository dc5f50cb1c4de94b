//! A handle for queries: on the readers, or inside a transaction.

use std::collections::HashSet;
use std::sync::atomic::Ordering;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::any::{AnyArguments, AnyRow};
use sqlx::pool::PoolConnection;
use sqlx::{Any, Executor, Row};

use super::{BlobId, NewBlob, Store};
use crate::server::failure::{Failure, Result};
use crate::server::notifier::Topic;

type Query = sqlx::query::Query<'static, Any, AnyArguments>;

/// Dropping it before `commit` undoes its writes.
pub struct Db {
    store: Store,
    transaction: Option<PoolConnection<Any>>,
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
            news: HashSet::new(),
            new_blobs: Vec::new(),
            unused_blobs: Vec::new(),
        }
    }

    /// The statements are sent by hand: when the disk is full SQLite rolls back by itself, which
    /// sqlx's own count of nested transactions does not follow.
    pub async fn write(&self) -> Result<Db> {
        let mut db = self.read();
        db.transaction = Some(self.noting_failure(self.0.writer.acquire().await)?);
        db.execute(sqlx::query("BEGIN")).await?;
        Ok(db)
    }

    fn noting_failure<T>(&self, result: sqlx::Result<T>) -> Result<T> {
        Ok(result.inspect_err(|_| self.0.failed.store(true, Ordering::SeqCst))?)
    }
}

impl Db {
    pub(super) async fn rows(&mut self, query: Query) -> Result<Vec<AnyRow>> {
        self.store.noting_failure(match &mut self.transaction {
            Some(connection) => query.fetch_all(&mut **connection).await,
            None => query.fetch_all(&self.store.0.readers).await,
        })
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

    /// Deletes the blob after the commit.
    pub fn release(&mut self, blob: Option<BlobId>) {
        self.unused_blobs.extend(blob);
    }

    pub async fn commit(mut self) -> Result<()> {
        // In a task, so that a client that hangs up cannot part a commit from its wake-ups.
        let commit = tokio::spawn(async move {
            let result = self.execute(sqlx::query("COMMIT")).await;
            // After any other failure the commit may yet have reached the disk.
            if !result.as_ref().is_err_and(Failure::is_disk_full) {
                self.new_blobs.drain(..).for_each(NewBlob::keep);
            }
            result?;
            self.transaction = None;
            self.news.iter().for_each(|topic| self.store.notifier().notify(topic));
            for blob in &self.unused_blobs {
                self.store.blobs().delete(blob).await;
            }
            Ok(())
        });
        commit.await.map_err(Failure::storage)?
    }
}

impl Drop for Db {
    fn drop(&mut self) {
        if let Some(mut connection) = self.transaction.take() {
            tokio::spawn(async move {
                if connection.execute("ROLLBACK").await.is_err() {
                    connection.close_on_drop();
                }
            });
        }
    }
}

pub(super) fn to_body(record: &impl Serialize) -> Result<String> {
    serde_json::to_string(record).map_err(Failure::storage)
}

pub(super) fn from_body<T: DeserializeOwned>(row: &AnyRow) -> Result<T> {
    serde_json::from_str(row.try_get("body")?).map_err(Failure::storage)
}
