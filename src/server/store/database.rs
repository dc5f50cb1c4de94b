//! Connections to SQLite or PostgreSQL, and the few statements in which the two differ.

use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use sha2::{Digest, Sha256};
use sqlx::any::{AnyArguments, AnyPoolOptions};
use sqlx::{Any, AnyConnection, AssertSqlSafe, Connection, Executor, query};

use super::lending::{ACQUIRE_TIMEOUT, Pool};
use super::row_locks::RowLock;
use crate::problem::{Explain, Problem, Result};
use crate::protocol::Secret;

pub(super) type Query = sqlx::query::Query<'static, Any, AnyArguments>;

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Runs write the same pages again and again, so a longer journal has fewer to copy for each.
const SQLITE_SETUP: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
    PRAGMA journal_size_limit = 16777216; PRAGMA wal_autocheckpoint = 3500;
    PRAGMA cache_size = -8192";
/// Whatever the database's defaults: a commit is durable, a statement that has waited for a lock
/// sees what its holder wrote, and a frozen replica loses its locks. Statements are prepared once,
/// often while their tables are empty, and must not go on scanning them as they grow.
const POSTGRES_SETUP: &str = "SET default_transaction_isolation = 'read committed';
    SET idle_in_transaction_session_timeout = '60s';
    SET client_min_messages = warning;
    SET enable_seqscan = off;
    SET jit = off;
    SELECT set_config(name, 'force_generic_plan', false) FROM pg_settings
    WHERE name = 'plan_cache_mode';
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'";

pub enum Database {
    Sqlite(PathBuf),
    /// `url` may hold a password, and `name` is what to call it by.
    Postgres {
        url: Secret,
        name: String,
    },
}

impl std::fmt::Display for Database {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Sqlite(path) => write!(f, "the database `{}`", path.display()),
            Self::Postgres { name, .. } => write!(f, "the PostgreSQL database `{name}`"),
        }
    }
}

impl Database {
    /// Whether other servers may be using it too.
    pub fn is_shared(&self) -> bool {
        matches!(self, Self::Postgres { .. })
    }

    fn url_and_setup(&self) -> (String, &'static str) {
        sqlx::any::install_default_drivers();
        match self {
            Self::Sqlite(path) => {
                let path = percent_encode(path.as_os_str().as_bytes(), NON_ALPHANUMERIC);
                (format!("sqlite:{path}"), SQLITE_SETUP)
            }
            Self::Postgres { url, .. } => (url.expose().to_owned(), POSTGRES_SETUP),
        }
    }

    /// One connection. A pool would keep a lasting error to itself, and try until it timed out.
    pub(super) async fn connect(&self) -> Result<AnyConnection> {
        let (url, setup) = self.url_and_setup();
        let connecting = async {
            let mut connection = AnyConnection::connect(&url).await?;
            connection.execute(setup).await.map(|_| connection)
        };
        within(CONNECT_TIMEOUT, connecting)
            .await
            .map_err(|error| {
                let remedy = self.remedy(&error);
                Problem::from(error).hint(remedy)
            })
            .explain(format_args!("cannot open {self}"))
    }

    fn remedy(&self, error: &sqlx::Error) -> &'static str {
        let code = error.as_database_error().and_then(|error| error.code());
        match (self, code.as_deref()) {
            (Self::Sqlite(_), _) => "restore the file from a backup, or name another --data-dir",
            (_, Some("28P01")) => "correct TFE_DATABASE_USER and TFE_DATABASE_PASSWORD",
            (_, Some("28000")) => "let this user connect from here, in pg_hba.conf",
            (_, Some("3D000")) => "create it, with `CREATE DATABASE name OWNER user`",
            _ => {
                "check that PostgreSQL runs at TFE_DATABASE_HOST, the `sslmode` in \
                 TFE_DATABASE_PARAMETERS, and that TFE_TLS_CA_BUNDLE_FILE holds its CA"
            }
        }
    }

    /// For reading and for writing. Apart, so that a transaction may wait for a read.
    pub(super) fn pools(&self) -> Result<[Arc<Pool>; 2]> {
        let (url, setup) = self.url_and_setup();
        let pool = |connections, setup: String| {
            AnyPoolOptions::new()
                .max_connections(connections)
                .acquire_timeout(ACQUIRE_TIMEOUT)
                .idle_timeout(None)
                .max_lifetime(None)
                .after_connect(move |connection, _| {
                    let setup = AssertSqlSafe(setup.clone());
                    Box::pin(async move { connection.execute(setup).await.map(drop) })
                })
                .connect_lazy(&url)
                .map(Pool::new)
        };
        Ok(match self.is_shared() {
            true => {
                [pool(8, setup.into())?, pool(12, format!("{setup}; {}", RowLock::preparations()))?]
            }
            // SQLite has one writer, and a queue is fairer than its busy loop.
            false => [pool(4, setup.into())?, pool(1, setup.into())?],
        })
    }
}

/// Takes PostgreSQL's lock called `name`, until the transaction ends.
pub(super) fn advisory_lock(name: &str) -> Query {
    let key = Sha256::digest(name).iter().fold(0, |key, byte| key << 8 | i64::from(*byte));
    query("SELECT 1 FROM pg_advisory_xact_lock($1)").bind(key)
}

pub(super) async fn within<T>(
    timeout: Duration,
    work: impl Future<Output = sqlx::Result<T>>,
) -> sqlx::Result<T> {
    let silence = |_| std::io::Error::new(ErrorKind::TimedOut, format!("no answer in {timeout:?}"));
    tokio::time::timeout(timeout, work).await.map_err(silence)?
}
