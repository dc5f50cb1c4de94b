//! Begins and ends transactions. The statements are sent by hand: when the disk is full SQLite
//! rolls back by itself, which sqlx's own count of nested transactions does not follow.

use sqlx::any::AnyRow;
use sqlx::query;

use super::connection::{Connection, Pool};
use super::database::Query;

/// An open transaction, which keeps one connection. Dropping it before `commit` rolls it back.
pub(super) struct Transaction(Option<Connection>);

impl Transaction {
    /// Starts a transaction with the statement `begin`.
    pub async fn begin(pool: &Pool, begin: &'static str) -> sqlx::Result<Self> {
        let mut transaction = Self(Some(pool.acquire().await?));
        transaction.rows(query(begin)).await.map(|_| transaction)
    }

    pub async fn rows(&mut self, query: Query) -> sqlx::Result<Vec<AnyRow>> {
        self.0.as_mut().ok_or(sqlx::Error::PoolClosed)?.rows(query).await
    }

    pub async fn commit(mut self) -> sqlx::Result<()> {
        self.rows(query("COMMIT")).await?;
        self.0 = None;
        Ok(())
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        let Some(mut connection) = self.0.take() else { return };
        tokio::spawn(async move {
            if connection.rows(query("ROLLBACK")).await.is_err() {
                connection.close();
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use sqlx::Row;

    use super::*;
    use crate::server::base::Database;

    async fn with_note(pool: &Pool, name: &str, bytes: i64) -> sqlx::Result<Transaction> {
        let mut transaction = Transaction::begin(pool, "BEGIN IMMEDIATE").await?;
        let insert = query("INSERT INTO notes VALUES ($1, zeroblob($2))").bind(name).bind(bytes);
        transaction.rows(insert).await.map(|_| transaction)
    }

    #[tokio::test]
    async fn nothing_stays_of_a_transaction_that_is_dropped_cut_short_or_out_of_space() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let source = Database::Sqlite(file.path().into()).source().unwrap();
        let pool = Pool::new(&source, 1).unwrap();
        let setup = "CREATE TABLE notes (name TEXT, bytes BLOB); PRAGMA max_page_count = 100";
        pool.acquire().await.unwrap().rows(query(setup)).await.unwrap();

        assert!(with_note(&pool, "too large", 1 << 20).await.is_err());
        drop(with_note(&pool, "dropped", 1).await.unwrap());
        for microseconds in (0..2000).step_by(100) {
            let limit = Duration::from_micros(microseconds);
            drop(tokio::time::timeout(limit, with_note(&pool, "cut short", 1)).await);
        }
        with_note(&pool, "kept", 1).await.unwrap().commit().await.unwrap();

        let rows = pool.read(query("SELECT name FROM notes")).await.unwrap();
        assert_eq!(Vec::from_iter(rows.iter().map(|row| row.get::<String, _>(0))), ["kept"]);
    }
}
