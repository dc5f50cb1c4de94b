//! Beginning and ending transactions. The statements are sent by hand: when the disk is full SQLite
//! rolls back by itself, which sqlx's own count of nested transactions does not follow.

use std::sync::Arc;

use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, Row, query, raw_sql};

use super::batch::Batch;
use super::database::Query;
use super::group::{Turn, Writer};
use super::lending::{Pool, Session};
use super::primary::was_cut;
use super::row_locks::RowLock;
use crate::protocol::check_id;
use crate::server::failure::{Failure, Result};

pub(super) enum Writers {
    Postgres(Arc<Pool>),
    Sqlite(Arc<Writer>),
}

/// Dropping it before `commit` undoes it.
pub(super) enum Transaction {
    Postgres(InPostgres),
    Sqlite(Turn),
}

/// A connection that is inside a transaction, until it is taken.
pub(super) struct InPostgres(Option<Session>);

impl Writers {
    /// On SQLite it has a commit to itself, so its caller may answer from whatever it reads.
    pub async fn begin(&self) -> Result<Transaction> {
        match self {
            Self::Postgres(pool) => Ok(InPostgres::begin(pool, "BEGIN".into()).await?.0),
            Self::Sqlite(writer) => {
                let (mut turn, _) = writer.turn().await?.begin(query("BEGIN IMMEDIATE")).await?;
                turn.admits_others = false;
                Ok(Transaction::Sqlite(turn))
            }
        }
    }

    /// For a caller that commits whatever it reads, and so may read what is not yet on disk.
    pub async fn begin_beside_others(&self) -> Result<Transaction> {
        let Self::Sqlite(writer) = self else { return self.begin().await };
        Ok(Transaction::Sqlite(match writer.turn().await? {
            turn if turn.is_in_group() => turn,
            turn => turn.begin(query("BEGIN IMMEDIATE")).await?.0,
        }))
    }

    /// Begins by reading the row of `lock`, for which its other writers then wait.
    pub async fn lock(&self, lock: RowLock, id: &str) -> Result<(Transaction, Option<AnyRow>)> {
        let mut turn = match self {
            Self::Postgres(pool) => {
                // Two statements take one trip only as plain text. An id holds no quote.
                check_id(id).map_err(Failure::storage)?;
                return InPostgres::begin(pool, format!("BEGIN; EXECUTE {}('{id}')", lock.name))
                    .await;
            }
            Self::Sqlite(writer) => writer.turn().await?,
        };
        if turn.is_in_group()
            && let Some(row) = turn.rows(query(lock.select).bind(id)).await?.pop()
            && turn.claim(row.try_get("locked")?)?
        {
            return Ok((Transaction::Sqlite(turn), Some(row)));
        }
        let start = query(AssertSqlSafe(format!("BEGIN IMMEDIATE; {}", lock.select))).bind(id);
        let (mut turn, mut rows) = turn.begin(start).await?;
        if let Some(row) = rows.last() {
            turn.claim(row.try_get("locked")?)?;
        }
        Ok((Transaction::Sqlite(turn), rows.pop()))
    }
}

impl Transaction {
    pub async fn rows(&mut self, query: Query) -> Result<Vec<AnyRow>> {
        match self {
            Self::Postgres(inside) => Ok(inside.session()?.rows(query).await?),
            Self::Sqlite(turn) => turn.rows(query).await,
        }
    }

    /// `last` is for SQLite, which takes those writes and the commit in one script.
    pub async fn commit(self, last: &mut Batch) -> Result<()> {
        match self {
            Self::Postgres(mut inside) => {
                inside.session()?.rows(query("COMMIT")).await?;
                inside.0 = None;
                Ok(())
            }
            Self::Sqlite(turn) => turn.commit(last).await,
        }
    }
}

impl InPostgres {
    /// `script` changes nothing, so it is sent again if its connection turns out to be lost.
    async fn begin(pool: &Arc<Pool>, script: String) -> Result<(Transaction, Option<AnyRow>)> {
        match Self::begin_on(pool.session().await?, &script).await {
            Err(error) if was_cut(&error) => {
                Ok(Self::begin_on(pool.session().await?, &script).await?)
            }
            begun => Ok(begun?),
        }
    }

    async fn begin_on(
        session: Session,
        script: &str,
    ) -> sqlx::Result<(Transaction, Option<AnyRow>)> {
        let mut inside = Self(Some(session));
        let rows = inside.session()?.rows(raw_sql(AssertSqlSafe(script.to_owned()))).await;
        if let Some(session) = inside.0.take_if(|_| rows.is_err()) {
            // It may have lost its prepared locks, which a new connection has again.
            session.close();
        }
        Ok((Transaction::Postgres(inside), rows?.pop()))
    }

    fn session(&mut self) -> sqlx::Result<&mut Session> {
        self.0.as_mut().ok_or(sqlx::Error::PoolClosed)
    }
}

impl Drop for InPostgres {
    fn drop(&mut self) {
        if let Some(session) = self.0.take() {
            tokio::spawn(session.roll_back());
        }
    }
}

#[cfg(test)]
mod tests;
