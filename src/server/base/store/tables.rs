//! Copies all rows from one database to another, be each SQLite or PostgreSQL.

use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use futures_util::TryStreamExt;
use sqlx::any::{AnyArguments, AnyRow};
use sqlx::{AnyConnection, Arguments, AssertSqlSafe, Connection, Row, query, query_with};

use super::connection::Pool;
use super::database::{Database, Query};
use super::migrate::migrate;
use super::transaction::Transaction;
use crate::problem::{Explain, Result};

/// One statement takes at most this many rows, and ends once it has this many bytes.
const BATCH_ROWS: usize = 500;
const BATCH_BYTES: usize = 4 << 20;
const AUDIT_TRAIL: &str = "audit_events";
const LOCK_PAUSE: Duration = Duration::from_millis(20);
const LOCK_ATTEMPTS: usize = 1500;

pub(super) struct Table {
    pub name: String,
    /// The name and the type of each.
    columns: Vec<(String, String)>,
}

/// This release's tables, parents first. They are read from a new database, so that no list has to
/// follow the migrations, and no name comes from a backup.
pub(super) async fn tables() -> Result<Vec<Table>> {
    sqlx::any::install_default_drivers();
    let mut model = AnyConnection::connect("sqlite::memory:").await?;
    migrate(&Database::Sqlite("".into()), &mut model).await?;
    let select = query(
        "SELECT t.name, c.name, c.type FROM sqlite_master t, pragma_table_info(t.name) c
         WHERE t.type = 'table' AND t.name NOT IN ('_sqlx_migrations', 'blob_holds')
         ORDER BY t.rowid, c.cid",
    );
    let mut tables = Vec::<Table>::new();
    for row in select.fetch_all(&mut model).await? {
        let (name, column): (String, _) = (row.try_get(0)?, (row.try_get(1)?, row.try_get(2)?));
        match tables.last_mut().filter(|table| table.name == name) {
            Some(table) => table.columns.push(column),
            None => tables.push(Table { name, columns: vec![column] }),
        }
    }
    Ok(tables)
}

/// Begins a transaction beside which nobody else writes. On PostgreSQL it tries again instead of
/// waiting for a lock, since a deadlock could end someone else's request.
pub(super) async fn begin_alone(
    pool: &Pool,
    is_shared: bool,
    tables: &[Table],
) -> Result<Transaction> {
    if !is_shared {
        return Ok(Transaction::begin(pool, "BEGIN IMMEDIATE").await?);
    }
    let names: Vec<_> = tables.iter().map(|table| table.name.as_str()).collect();
    let lock = format!("LOCK TABLE {} IN EXCLUSIVE MODE NOWAIT", names.join(", "));
    let attempt = || async {
        let mut transaction = Transaction::begin(pool, "BEGIN").await?;
        transaction.rows(query(AssertSqlSafe(lock.clone()))).await.map(|_| transaction)
    };
    let pauses = ConstantBuilder::new().with_delay(LOCK_PAUSE).with_max_times(LOCK_ATTEMPTS);
    attempt
        .retry(pauses)
        .await
        .explain("cannot lock the tables")
        .hint("try again at a quieter time")
}

/// Makes the rows of `tables` in `to` those in `from`. The audit trail only grows.
pub(super) async fn replace_rows(
    from: &mut AnyConnection,
    to: &mut Transaction,
    tables: &[Table],
) -> Result<()> {
    for table in tables.iter().rev().filter(|table| table.name != AUDIT_TRAIL) {
        to.rows(query(AssertSqlSafe(format!("DELETE FROM {}", table.name)))).await?;
    }
    for table in tables {
        table
            .copy(from, to)
            .await
            .explain(format_args!("cannot copy the table `{}`", table.name))?;
    }
    Ok(())
}

#[derive(Default)]
struct Batch {
    arguments: AnyArguments,
    rows: Vec<String>,
    bytes: usize,
}

impl Table {
    async fn copy(&self, from: &mut AnyConnection, to: &mut Transaction) -> sqlx::Result<()> {
        let select = format!("SELECT {} FROM {}", self.column_names(), self.name);
        let (mut rows, mut batch) = (query(AssertSqlSafe(select)).fetch(from), Batch::default());
        while let Some(row) = rows.try_next().await? {
            self.add(&row, &mut batch)?;
            if batch.rows.len() == BATCH_ROWS || batch.bytes > BATCH_BYTES {
                to.rows(self.insert(std::mem::take(&mut batch))).await?;
            }
        }
        if !batch.rows.is_empty() {
            to.rows(self.insert(batch)).await?;
        }
        Ok(())
    }

    fn add(&self, row: &AnyRow, batch: &mut Batch) -> sqlx::Result<()> {
        let mut places = Vec::new();
        for (index, (_, kind)) in self.columns.iter().enumerate() {
            let added = match kind.as_str() {
                "BIGINT" => batch.arguments.add(row.try_get::<Option<i64>, _>(index)?),
                "BYTEA" => {
                    let bytes: Option<Vec<u8>> = row.try_get(index)?;
                    batch.bytes += bytes.as_ref().map_or(0, Vec::len);
                    batch.arguments.add(bytes)
                }
                _ => {
                    let text: Option<String> = row.try_get(index)?;
                    batch.bytes += text.as_ref().map_or(0, String::len);
                    batch.arguments.add(text)
                }
            };
            added.map_err(sqlx::Error::Encode)?;
            places.push(format!("${}", batch.arguments.len()));
        }
        batch.rows.push(format!("({})", places.join(", ")));
        Ok(())
    }

    fn insert(&self, batch: Batch) -> Query {
        let (name, columns, rows) = (&self.name, self.column_names(), batch.rows.join(", "));
        let known = if name == AUDIT_TRAIL { "ON CONFLICT DO NOTHING" } else { "" };
        let insert = format!("INSERT INTO {name} ({columns}) VALUES {rows} {known}");
        query_with(AssertSqlSafe(insert), batch.arguments)
    }

    fn column_names(&self) -> String {
        self.columns.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(", ")
    }
}
