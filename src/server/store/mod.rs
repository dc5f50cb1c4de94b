//! The database and the blobs. Every query is one that PostgreSQL can run as it stands.

mod access;
mod blobs;
mod db;
mod jobs;
mod logs;
mod records;
mod runs;
mod states;
mod workspaces;

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use sqlx::any::AnyPoolOptions;
use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::{AnyConnection, AnyPool, Connection, Executor, SqlSafeStr};

pub use blobs::{Blobs, Download, NewBlob};
pub use db::{Db, Listing, Page};
pub use records::*;

use super::notifier::Notifier;
use crate::problem::{Explain, Problem, Result};

const MIGRATIONS: [(&str, &str); 1] = [("initial", include_str!("migrations/0001_initial.sql"))];
const READERS: u32 = 4;

#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    readers: AnyPool,
    /// One connection: SQLite has one writer, and a queue is fairer than its busy loop.
    writer: AnyPool,
    blobs: Blobs,
    notifier: Notifier,
    failed: AtomicBool,
}

impl Store {
    pub async fn open(database: &Path, blobs: &Path) -> Result<Self> {
        sqlx::any::install_default_drivers();
        let path = percent_encode(database.as_os_str().as_bytes(), NON_ALPHANUMERIC);
        let url = format!("sqlite:{path}");
        let unusable = format!("cannot open the database `{}`", database.display());
        let writer = connect(&url, 1).await.explain(&unusable)?;
        migrate(&writer).await.explain(&unusable)?;
        Ok(Self(Arc::new(Shared {
            readers: connect(&url, READERS).await.explain(&unusable)?,
            writer,
            blobs: Blobs::on_disk(blobs)?,
            notifier: Notifier::new(),
            failed: AtomicBool::new(false),
        })))
    }

    pub fn blobs(&self) -> &Blobs {
        &self.0.blobs
    }

    pub fn notifier(&self) -> &Notifier {
        &self.0.notifier
    }

    /// Whether the database has failed anyone since the last call.
    pub fn take_failure(&self) -> bool {
        self.0.failed.swap(false, Ordering::SeqCst)
    }
}

async fn connect(url: &str, connections: u32) -> sqlx::Result<AnyPool> {
    const PRAGMAS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; \
                           PRAGMA journal_size_limit = 16777216";
    // The pool would keep a lasting error to itself, and try again until it timed out.
    let mut probe = AnyConnection::connect(url).await?;
    probe.execute(PRAGMAS).await?;
    AnyPoolOptions::new()
        .max_connections(connections)
        .acquire_timeout(Duration::from_secs(30))
        .test_before_acquire(false)
        .idle_timeout(None)
        .max_lifetime(None)
        .after_connect(|connection, _| {
            Box::pin(async move { connection.execute(PRAGMAS).await.map(drop) })
        })
        .connect(url)
        .await
}

async fn migrate(pool: &AnyPool) -> Result<()> {
    let migrations = (1..).zip(MIGRATIONS).map(|(version, (name, sql))| {
        Migration::new(version, name.into(), MigrationType::Simple, sql.into_sql_str(), false)
    });
    match Migrator::with_migrations(migrations.collect()).run(pool).await {
        Err(MigrateError::VersionMissing(version)) => {
            Err(Problem::new(format!("its format, {version}, is newer than this server knows"))
                .hint("run the version of outrider that last used it, or a later one"))
        }
        other => Ok(other?),
    }
}
