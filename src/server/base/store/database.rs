//! Connections to SQLite or PostgreSQL, and the few statements in which the two differ.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use sha2::{Digest, Sha256};
use sqlx::any::{AnyArguments, AnyConnectOptions};
use sqlx::{Any, AnyConnection, Connection, Executor, query};

use super::primary::{Servers, is_standby, require_primary};
use super::timeouts::{CONNECT_TIMEOUT, within};
use crate::problem::{Explain, Problem, Result};
use crate::protocol::Secret;

pub(super) type Query = sqlx::query::Query<'static, Any, AnyArguments>;

const SQLITE_SETUP: &str =
    "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 16777216";
/// These settings ensure that a commit is durable, that a statement which has waited for a lock
/// sees what its holder wrote, and that a frozen replica loses its locks.
const POSTGRES_SETUP: &str = "SET default_transaction_isolation = 'read committed';
    SET idle_in_transaction_session_timeout = '60s';
    SET client_min_messages = warning;
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'";
/// Connections are replaced this often, since the database's host name may point elsewhere while
/// the server at the old address still answers.
const POSTGRES_LIFETIME: Duration = Duration::from_secs(5 * 60);

pub enum Database {
    Sqlite(PathBuf),
    /// `url` may hold a password, so messages use `name`.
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

    /// Tries once to connect, and explains a failure to the operator.
    pub(super) async fn connect_to(&self, source: &Source) -> Result<AnyConnection> {
        (source.connect().await)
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

/// Takes PostgreSQL's lock called `name`, until the transaction ends.
pub(super) fn advisory_lock(name: &str) -> Query {
    let key = Sha256::digest(name).iter().fold(0, |key, byte| key << 8 | i64::from(*byte));
    query("SELECT 1 FROM pg_advisory_xact_lock($1)").bind(key)
}

impl Source {
    /// Opens one connection, outside any pool. On PostgreSQL this finds the primary.
    pub async fn connect(&self) -> sqlx::Result<AnyConnection> {
        let mut connection = match self {
            Self::Sqlite(url) => within(CONNECT_TIMEOUT, AnyConnection::connect(url)).await?,
            Self::Postgres(servers) => servers.connect().await?,
        };
        self.set_up(&mut connection).await.map(|()| connection)
    }

    /// Returns the options for a new connection. On PostgreSQL they lead to the last known primary.
    pub fn options(&self) -> sqlx::Result<AnyConnectOptions> {
        match self {
            Self::Sqlite(url) => url.parse(),
            Self::Postgres(servers) => servers.primary().expose().parse(),
        }
    }

    pub fn connect_timeout(&self) -> Duration {
        match self {
            Self::Sqlite(_) => CONNECT_TIMEOUT,
            Self::Postgres(servers) => servers.timeout,
        }
    }

    /// How long a connection is kept. SQLite's are kept for good: the last to close deletes the
    /// journal's index, which a full disk has no room to make again, and every read needs it.
    pub fn lifetime(&self) -> Option<Duration> {
        match self {
            Self::Sqlite(_) => None,
            Self::Postgres(_) => Some(POSTGRES_LIFETIME),
        }
    }

    pub async fn set_up(&self, connection: &mut AnyConnection) -> sqlx::Result<()> {
        let setup = match self {
            Self::Sqlite(_) => SQLITE_SETUP,
            Self::Postgres(_) => POSTGRES_SETUP,
        };
        within(CONNECT_TIMEOUT, connection.execute(setup)).await?;
        within(CONNECT_TIMEOUT, self.test(connection)).await
    }

    /// Fails if the connection is no longer of use.
    pub async fn test(&self, connection: &mut AnyConnection) -> sqlx::Result<()> {
        match self {
            Self::Sqlite(_) => Ok(()),
            Self::Postgres(_) => require_primary(connection).await,
        }
    }
}
