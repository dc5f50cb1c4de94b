//! The operator's choice of database, blob store and password: checking it, and opening it.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use sqlx::{AnyConnection, Connection};

use super::cipher::Cipher;
use super::connection::Pool;
use super::database::{Database, Source, advisory_lock};
use super::handle::{Inner, Store};
use super::installation::{Installation, Password};
use super::migrate;
use super::objects::{Encryption, Objects};
use super::pg_notify::PgNotify;
use crate::checks::Finding;
use crate::problem::{Explain, Problem, Result};
use crate::server::base::notifier::Notifier;
use crate::server::base::tasks::Tasks;

pub struct Storage {
    pub database: Database,
    pub objects: Objects,
    pub password: Password,
    /// How long a blob outlives the last row that refers to it.
    pub deletion_delay: Duration,
}

impl Storage {
    /// Checks the database, the password and the blob store. It changes no data, so it may run
    /// beside a server of another version.
    pub async fn check(&self) -> Vec<Finding> {
        self.check_with(None).await
    }

    /// Like [`Self::check`], but tries the bucket with `encryption`, which its policy may demand.
    pub(crate) async fn check_with(&self, encryption: Option<&Encryption>) -> Vec<Finding> {
        let (database, objects) = (&self.database, &self.objects);
        let (found, mut probed) = tokio::join!(self.inspect(), objects.probe(encryption));
        let mut findings = Vec::new();
        match found {
            Err(problem) => findings.push(Finding::failed(problem)),
            Ok(None) => findings.push(Finding::passed(format!("{database} is new"))),
            Ok(Some(installation)) => {
                findings.push(Finding::passed(format!("{database} is usable")));
                let unlocked = installation.unlock(&self.password);
                findings.push(unlocked.map(|_| "the encryption key opens".to_owned()).into());
                if probed.is_ok() {
                    probed = objects.require_mark(&installation.id).await;
                }
            }
        }
        findings.push(probed.map(|()| format!("{objects} takes the blobs")).into());
        findings
    }

    /// Fails unless a server has used this database before. It creates nothing.
    pub(crate) async fn require_existing(&self) -> Result<()> {
        let missing = || Problem::new(format!("{} is missing or empty", self.database));
        self.inspect().await?.map(drop).ok_or_else(missing)
    }

    async fn inspect(&self) -> Result<Option<Installation>> {
        if matches!(&self.database, Database::Sqlite(path) if !path.exists()) {
            return Ok(None);
        }
        let mut connection = self.database.connect_to(&self.database.source()?).await?;
        let found = match migrate::version(&self.database, &mut connection).await {
            Ok(0) => Ok(None),
            Ok(_) => Installation::load(&mut connection).await,
            Err(problem) => Err(problem),
        };
        let _ = connection.close().await;
        found.explain(format_args!("cannot use {}", self.database))
    }

    /// Connects, migrates the database, and unlocks the master key.
    pub(crate) async fn open(
        self,
        encryption: Option<&Encryption>,
        tasks: &Tasks,
    ) -> Result<Store> {
        let source = self.database.source()?;
        let mut connection = self.database.connect_to(&source).await?;
        let migrated = migrate::migrate(&self.database, &mut connection).await;
        migrated.explain(format_args!("cannot migrate {}", self.database))?;
        let (installation, cipher) = self.unlock(&mut connection, encryption).await?;
        connection.close().await?;
        self.objects.remove_partial_uploads()?;
        // SQLite has one writer, and the pool's queue is fairer than its busy loop.
        let (reader_count, writer_count) = if self.database.is_shared() { (8, 12) } else { (4, 1) };
        let readers = Pool::new(&source, reader_count)?;
        let writers = Pool::new(&source, writer_count)?;
        let notifier = Arc::new(Notifier::new());
        let pg_notify = match source.clone() {
            Source::Sqlite(_) => None,
            Source::Postgres(servers) => Some(PgNotify::start(
                servers,
                [readers.clone(), writers.clone()],
                notifier.clone(),
                tasks.clone(),
            )),
        };
        Ok(Store(Arc::new(Inner {
            readers,
            writers,
            source,
            installation,
            objects: self.objects.open(encryption)?,
            deletion_delay: self.deletion_delay,

            cipher,
            notifier,
            pg_notify,
            failed: AtomicBool::new(false),
        })))
    }

    /// Returns the installation's id, and the cipher for all data.
    async fn unlock(
        &self,
        connection: &mut AnyConnection,
        encryption: Option<&Encryption>,
    ) -> Result<(String, Cipher)> {
        let installation = match Installation::load(connection).await? {
            Some(installation) => installation,
            None => self.install(connection, encryption).await?,
        };
        self.objects.require_mark(&installation.id).await?;
        let (cipher, changed) = installation.unlock(&self.password)?;
        if let Some(changed) = changed {
            changed.save(connection).await?;
            tracing::info!("changing the encryption password");
        }
        Ok((installation.id, cipher))
    }

    /// Makes the master key. If replicas start together on an empty database, the first one's stands.
    async fn install(
        &self,
        connection: &mut AnyConnection,
        encryption: Option<&Encryption>,
    ) -> Result<Installation> {
        let own = Installation::new(&self.password)?;
        self.objects.mark(&own.id, encryption).await?;
        let mut transaction = connection.begin().await?;
        if self.database.is_shared() {
            advisory_lock("installation").execute(&mut *transaction).await?;
        }
        let Some(earlier) = Installation::load(&mut transaction).await? else {
            own.save(&mut transaction).await?;
            transaction.commit().await?;
            return Ok(own);
        };
        transaction.rollback().await?;
        self.objects.unmark(&own.id).await.map(|()| earlier)
    }
}
