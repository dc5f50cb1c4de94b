//! Connections to SQLite or PostgreSQL, and the few statements in which the two differ.

use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use sha2::{Digest, Sha256};
use sqlx::any::AnyArguments;
use sqlx::{Any, AnyConnection, AssertSqlSafe, Connection, Executor, query};

use super::lending::Pool;
use super::primary::{Servers, is_standby, require_primary};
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

    pub(super) fn source(&self) -> Result<Source> {
        sqlx::any::install_default_drivers();
        Ok(match self {
            Self::Sqlite(path) => {
                let path = percent_encode(path.as_os_str().as_bytes(), NON_ALPHANUMERIC);
                Source::Sqlite(format!("sqlite:{path}"))
            }
            Self::Postgres { url, .. } => Source::Postgres(Arc::new(Servers::named_by(url)?)),
        })
    }

    /// One connection, at the first try.
    pub(super) async fn connect(&self) -> Result<AnyConnection> {
        (self.source()?.connect("").await)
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
            _ if is_standby(error) => "connect to the primary, or list it in TFE_DATABASE_HOST",
            (_, Some("28P01")) => "correct TFE_DATABASE_USER and TFE_DATABASE_PASSWORD",
            (_, Some("28000")) => "let this user connect from here, in pg_hba.conf",
            (_, Some("3D000")) => "create it, with `CREATE DATABASE name OWNER user`",
            _ => {
                "check that PostgreSQL runs at TFE_DATABASE_HOST, the `sslmode` in \
                 TFE_DATABASE_PARAMETERS, and that `sslrootcert` or TFE_TLS_CA_BUNDLE_FILE holds \
                 its CA"
            }
        }
    }
}

/// Where connections come from.
#[derive(Clone)]
pub(super) enum Source {
    /// The file's URL.
    Sqlite(String),
    Postgres(Arc<Servers>),
}

impl Source {
    /// `preparations` are run after the usual setup.
    pub async fn connect(&self, preparations: &str) -> sqlx::Result<AnyConnection> {
        let (mut connection, setup) = match self {
            Self::Sqlite(url) => {
                (within(CONNECT_TIMEOUT, AnyConnection::connect(url)).await?, SQLITE_SETUP)
            }
            Self::Postgres(servers) => (servers.connect().await?.0, POSTGRES_SETUP),
        };
        let setup = AssertSqlSafe(format!("{setup}; {preparations}"));
        within(CONNECT_TIMEOUT, connection.execute(setup)).await?;
        Ok(connection)
    }

    /// Whether a connection is still of use.
    pub async fn test(&self, connection: &mut AnyConnection) -> sqlx::Result<()> {
        match self {
            Self::Sqlite(_) => connection.ping().await,
            Self::Postgres(_) => require_primary(connection).await,
        }
    }

    /// For reading and for writing. Apart, so that a transaction may wait for a read.
    pub fn pools(&self) -> [Arc<Pool>; 2] {
        let pool = |size, preparations| Pool::new(self.clone(), size, preparations);
        match self {
            Self::Postgres(_) => [pool(8, String::new()), pool(12, RowLock::preparations())],
            // SQLite has one writer, and a queue is fairer than its busy loop.
            Self::Sqlite(_) => [pool(4, String::new()), pool(1, String::new())],
        }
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
