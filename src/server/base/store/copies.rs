//! A running server's database as a SQLite file: making one, working on one, and taking one over.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use futures_util::TryStreamExt;
use sha2::{Digest, Sha256};
use sqlx::any::AnyRow;
use sqlx::{AnyConnection, Connection, Executor, Row, query};

use super::connection::Pool;
use super::database::{Database, Query};
use super::handle::{Inner, Store};
use super::installation::Installation;
use super::migrate::migrate;
use super::sealed_objects::SealedObjects;
use super::tables::{begin_alone, replace_rows, tables};
use super::transaction::Transaction;
use crate::problem::{Explain, Problem, Result};
use crate::server::base::notifier::{Notifier, Topic};

const STATES: &str = "SELECT id, status || md5 FROM state_versions";

/// What a backup says of itself.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Origin {
    /// The installation's id, and its master key as the password encrypts it.
    pub installation: String,
    /// A digest of all state versions, which shows whether one was written since.
    pub states: String,
}

async fn open_file(file: &Path) -> Result<AnyConnection> {
    let database = Database::Sqlite(file.to_owned());
    let mut connection = database.connect_to(&database.source()?).await?;
    migrate(&database, &mut connection).await.map(|()| connection)
}

fn digest(states: &[AnyRow]) -> Result<String> {
    let pairs = states.iter().map(|row| {
        Ok(format!("{} {}\n", row.try_get::<String, _>(0)?, row.try_get::<String, _>(1)?))
    });
    let mut lines = pairs.collect::<Result<Vec<_>>>()?;
    lines.sort();
    Ok(hex::encode(Sha256::digest(lines.concat())))
}

impl Store {
    pub fn sealed_objects(&self) -> SealedObjects<'_> {
        SealedObjects(&*self.0.objects)
    }

    /// Whether `file` holds the object `name` as it was once stored.
    pub async fn is_whole(&self, name: &str, file: &Path) -> Result<bool> {
        if name == self.0.installation {
            return Ok(true);
        }
        let plain = self.0.cipher.open_stream(name, tokio::fs::File::open(file).await?).await?;
        Ok(plain.try_for_each(async |_| Ok(())).await.is_ok())
    }

    pub async fn has_its_mark(&self) -> bool {
        self.sealed_objects().get(&self.0.installation).await.is_ok_and(|mark| mark.is_some())
    }

    /// Writes the database, as of one moment, to a new file.
    pub async fn copy_to(&self, file: &Path) -> Result<Origin> {
        fs_err::File::create(file)?;
        open_file(file).await?.close().await?;
        let tables = tables().await?;
        let begin = if self.is_shared() {
            "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
        } else {
            "BEGIN"
        };
        let mut live = self.0.source.connect().await?;
        live.execute(begin).await?;
        let pool = Pool::new(&Database::Sqlite(file.to_owned()).source()?, 1)?;
        let mut copy = begin_alone(&pool, false, &tables).await?;
        replace_rows(&mut live, &mut copy, &tables).await?;
        copy.commit().await?;
        pool.close().await;
        live.close().await?;
        finish_copy(open_file(file).await?).await
    }

    /// Opens a copy of this installation's database, with the same blobs. It deletes none of them.
    pub async fn open_copy(&self, file: &Path) -> Result<Store> {
        let mut connection = open_file(file).await.explain("cannot use the backup's database")?;
        let found = Installation::load(&mut connection).await?;
        self.require_own(&found.map(|it| it.id).unwrap_or_default())?;
        let source = Database::Sqlite(file.to_owned()).source()?;
        Ok(Store(Arc::new(Inner {
            readers: Pool::new(&source, 2)?,
            writers: Pool::new(&source, 1)?,
            source,
            installation: self.0.installation.clone(),
            objects: self.0.objects.clone(),
            deletion_delay: self.0.deletion_delay.max(Duration::from_secs(1)),
            cipher: self.0.cipher.clone(),
            notifier: Arc::new(Notifier::new()),
            pg_notify: None,
            failed: AtomicBool::new(false),
        })))
    }

    /// `installation` is an id, alone or as [`Origin::installation`] has it.
    pub fn require_own(&self, installation: &str) -> Result<()> {
        if installation.split(':').next() == Some(&self.0.installation) {
            return Ok(());
        }
        Err(Problem::new("the backup is of another installation, whose key this server lacks")
            .hint("make a new one from it, with `outrider install SITE --from-backup FILE`"))
    }

    /// Takes over every row of `copy`, in one transaction. Fails if `obstacle` finds a row, or if
    /// the state versions are no longer those whose digest is `expected_states`.
    pub async fn replace_with(
        &self,
        copy: &Store,
        obstacle: Query,
        expected_states: Option<&str>,
    ) -> Result<()> {
        let mut tables = tables().await?;
        let mut live = begin_alone(&self.0.writers, self.is_shared(), &tables).await?;
        let states = digest(&live.rows(query(STATES)).await?)?;
        if !live.rows(obstacle).await?.is_empty() || expected_states.is_some_and(|it| it != states)
        {
            return Err(Problem::new(
                "an apply is under way, or has stored a state since the restore began",
            )
            .hint("nothing was changed; restore again once the applies have ended"));
        }
        // The password may have changed since the backup, and the replicas hold the signing key.
        tables.retain(|table| table.name != "installation");
        let grants = live.rows(query("SELECT secret FROM keys WHERE name = 'grants'")).await?;
        replace_rows(&mut copy.0.source.connect().await?, &mut live, &tables).await?;
        keep_signing_key(&mut live, &grants).await?;
        live.commit().await?;
        for topic in [
            Topic::Queue,
            Topic::Pools,
            Topic::Schedule,
            Topic::Repositories,
            Topic::GitNews,
            Topic::Deliveries,
        ] {
            self.broadcast(topic);
        }
        Ok(())
    }
}

/// Folds the write-ahead log into the file, so that the file stands alone.
async fn finish_copy(mut copy: AnyConnection) -> Result<Origin> {
    let installation = Installation::load(&mut copy).await?.map(|it| it.to_text());
    let states = digest(&query(STATES).fetch_all(&mut copy).await?)?;
    copy.execute("PRAGMA journal_mode = DELETE").await?;
    copy.close().await?;
    Ok(Origin { installation: installation.unwrap_or_default(), states })
}

async fn keep_signing_key(live: &mut Transaction, rows: &[AnyRow]) -> Result<()> {
    for row in rows {
        let update = query("UPDATE keys SET secret = $1 WHERE name = 'grants'");
        live.rows(update.bind(row.try_get::<String, _>(0)?)).await?;
    }
    Ok(())
}
