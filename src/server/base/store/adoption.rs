//! Fills empty storage from an earlier installation: with its key alone, or with all its data.

use std::path::Path;

use futures_util::TryStreamExt;
use sqlx::{AnyConnection, Connection, query};

use super::connection::Pool;
use super::database::Database;
use super::installation::Installation;
use super::migrate::migrate;
use super::objects::{Encryption, Objects};
use super::sealed_objects::SealedObjects;
use super::storage::Storage;
use super::tables::{begin_alone, replace_rows, tables};
use crate::problem::{Explain, Problem, Result};

const OBJECTS_AT_ONCE: usize = 8;

async fn open(database: &Database) -> Result<AnyConnection> {
    let mut connection = database.connect_to(&database.source()?).await?;
    migrate(database, &mut connection).await.explain(format_args!("cannot migrate {database}"))?;
    Ok(connection)
}

impl Storage {
    fn in_use(&self) -> Problem {
        Problem::new(format!("{} already belongs to an installation", self.database))
            .hint("nothing was changed; name an empty database")
    }

    /// Gives a new database the id and the key of the installation that `text` describes, so that
    /// its backups can be restored.
    pub(crate) async fn adopt_key(
        &self,
        text: &str,
        encryption: Option<&Encryption>,
    ) -> Result<()> {
        let wanted = Installation::from_text(text)?;
        let mut connection = open(&self.database).await?;
        match Installation::load(&mut connection).await? {
            Some(found) if found.id == wanted.id => Ok(()),
            Some(_) => Err(self.in_use()),
            None => {
                wanted.unlock(&self.password)?;
                self.objects.mark(&wanted.id, encryption).await?;
                wanted.save(&mut connection).await
            }
        }
    }

    /// Copies the database and the blobs of the data directory `source`, which stays as it is.
    /// `scratch` is a folder for a copy of its database.
    pub(crate) async fn copy_from(
        &self,
        source: &Path,
        scratch: &Path,
        encryption: Option<&Encryption>,
    ) -> Result<()> {
        let (original, file) =
            (Database::Sqlite(source.join("outrider.db")), scratch.join("outrider.db"));
        let vacuum = query("VACUUM INTO $1").bind(file.to_string_lossy().into_owned());
        vacuum.execute(&mut original.connect_to(&original.source()?).await?).await?;
        let mut from = open(&Database::Sqlite(file)).await?;
        let installation = Installation::load(&mut from).await?;
        let installation =
            installation.ok_or_else(|| Problem::new(format!("{original} is empty")))?;
        installation.unlock(&self.password)?;
        let mut to = open(&self.database).await?;
        if Installation::load(&mut to).await?.is_some() {
            return Err(self.in_use());
        }
        to.close().await?;

        // A server on SQLite may have kept its blobs in the same bucket all along.
        let blobs = Objects::Disk(source.join("blobs"));
        if self.objects.require_mark(&installation.id).await.is_err()
            || source.join("blobs").exists()
        {
            blobs.require_mark(&installation.id).await?;
            self.copy_objects(&blobs, encryption).await?;
        }
        let (pool, tables) = (Pool::new(&self.database.source()?, 1)?, tables().await?);
        let mut transaction = begin_alone(&pool, self.database.is_shared(), &tables).await?;
        if !transaction.rows(query("SELECT id FROM installation")).await?.is_empty() {
            return Err(self.in_use());
        }
        replace_rows(&mut from, &mut transaction, &tables).await?;
        Ok(transaction.commit().await?)
    }

    async fn copy_objects(&self, from: &Objects, encryption: Option<&Encryption>) -> Result<()> {
        let (from, to) = (from.open(None)?, self.objects.open(encryption)?);
        let (from, to) = (SealedObjects(&*from), SealedObjects(&*to));
        let copy = |name: String| async move {
            let Some(object) = from.get(&name).await? else { return Ok(()) };
            to.put(&name, object.bytes).await
        };
        from.names().try_for_each_concurrent(OBJECTS_AT_ONCE, copy).await
    }
}
