//! Writes that wait to be sent together. A trip to the database costs more than most statements.

use sqlx::{AssertSqlSafe, query};

use super::database::Query;

/// Each sequence of statements is prepared and cached as a whole, so there must not be too many.
const MAX_WRITES: usize = 12;

pub(super) enum Value {
    Text(Option<String>),
    Number(Option<i64>),
    Bytes(Vec<u8>),
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(Some(text))
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Number(Some(number))
    }
}

/// A statement that changes rows of `table`, and no other table.
///
/// PostgreSQL runs a batch as one statement, whose parts do not see each other's rows. So a row may
/// be written only once in it.
pub(super) struct Write {
    pub table: &'static str,
    /// Set if a later write of this row may follow. That must take the same values, which then
    /// replace these.
    pub row: Option<String>,
    pub sql: &'static str,
    pub values: Vec<Value>,
}

#[derive(Default)]
pub(super) struct Batch(Vec<Write>);

impl Batch {
    pub fn add(&mut self, write: Write) {
        let same_row = |earlier: &&mut Write| {
            write.row.is_some() && (earlier.table, &earlier.row) == (write.table, &write.row)
        };
        match self.0.iter_mut().find(same_row) {
            Some(earlier) => earlier.values = write.values,
            None => self.0.push(write),
        }
    }

    pub fn is_full(&self) -> bool {
        self.0.len() >= MAX_WRITES
    }

    pub fn changes(&self, table: &str) -> bool {
        self.0.iter().any(|write| write.table == table)
    }

    /// Empties the batch into one statement.
    pub fn for_postgres(&mut self) -> Option<Query> {
        let (mut statements, values) = self.take();
        let last = statements.pop()?;
        let parts =
            statements.iter().enumerate().map(|(index, sql)| format!("w{index} AS ({sql})"));
        let sql = match parts.collect::<Vec<_>>().join(", ") {
            parts if parts.is_empty() => last,
            parts => format!("WITH {parts} {last}"),
        };
        Some(bound(sql, values))
    }

    /// Empties the batch into a script, which stops at its first failure.
    pub fn for_sqlite(&mut self) -> Option<Query> {
        let (statements, values) = self.take();
        (!statements.is_empty()).then(|| bound(statements.join("; "), values))
    }

    pub fn script_ending_with(&mut self, last: &str) -> Query {
        let (mut statements, values) = self.take();
        statements.push(last.to_owned());
        bound(statements.join("; "), values)
    }

    fn take(&mut self) -> (Vec<String>, Vec<Value>) {
        let (mut statements, mut values) = (Vec::new(), Vec::new());
        for write in self.0.drain(..) {
            statements.push(renumbered(write.sql, values.len()));
            values.extend(write.values);
        }
        (statements, values)
    }
}

fn renumbered(sql: &'static str, offset: usize) -> String {
    let mut pieces = sql.split('$');
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |sql, piece| {
        let rest = piece.trim_start_matches(|c: char| c.is_ascii_digit());
        let number: usize = piece[..piece.len() - rest.len()].parse().unwrap_or_default();
        format!("{sql}${}{rest}", number + offset)
    })
}

fn bound(sql: String, values: Vec<Value>) -> Query {
    values.into_iter().fold(query(AssertSqlSafe(sql)), |query, value| match value {
        Value::Text(text) => query.bind(text),
        Value::Number(number) => query.bind(number),
        Value::Bytes(bytes) => query.bind(bytes),
    })
}

#[cfg(test)]
mod tests {
    use sqlx::{AnyConnection, Connection, Execute, Executor, Row};

    use super::*;

    fn batch(writes: &[(Option<&str>, &'static str, i64)]) -> Batch {
        let mut batch = Batch::default();
        for &(row, sql, number) in writes {
            let values = vec![row.unwrap_or("new").into(), number.into()];
            batch.add(Write { table: "t", row: row.map(str::to_owned), sql, values });
        }
        batch
    }

    const INSERT: &str = "INSERT INTO t VALUES ($1, $2)";
    const UPDATE: &str = "UPDATE t SET n = $2 WHERE id = $1";

    #[test]
    fn postgres_gets_one_statement_that_writes_each_row_once() {
        let mut batch =
            batch(&[(Some("a"), INSERT, 1), (Some("b"), UPDATE, 2), (Some("a"), UPDATE, 3)]);
        assert_eq!(
            batch.for_postgres().unwrap().sql().as_str(),
            "WITH w0 AS (INSERT INTO t VALUES ($1, $2)) UPDATE t SET n = $4 WHERE id = $3"
        );
        assert!(batch.for_postgres().is_none());
    }

    #[tokio::test]
    async fn sqlite_keeps_the_last_values_and_never_commits_after_a_failure() {
        sqlx::any::install_default_drivers();
        let mut db = AnyConnection::connect("sqlite::memory:").await.unwrap();
        db.execute("CREATE TABLE t (id TEXT PRIMARY KEY, n BIGINT); BEGIN").await.unwrap();
        let mut good = batch(&[(Some("a"), INSERT, 1), (None, INSERT, 20), (Some("a"), UPDATE, 3)]);
        good.script_ending_with("COMMIT").fetch_all(&mut db).await.unwrap();

        db.execute("BEGIN").await.unwrap();
        let mut bad = batch(&[(Some("a"), UPDATE, 4), (None, INSERT, 5)]);
        assert!(bad.script_ending_with("COMMIT").fetch_all(&mut db).await.is_err());
        db.execute("ROLLBACK").await.unwrap();
        assert_eq!(db.fetch_one("SELECT SUM(n) FROM t").await.unwrap().get::<i64, _>(0), 23);
    }
}
