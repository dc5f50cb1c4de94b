//! What the first start makes: the installation's id, and a master key that the password encrypts.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use argon2::{Algorithm, Argon2, Params, Version};
use sqlx::{AnyConnection, Row, query};

use super::cipher::Cipher;
use super::keys::Sealed;
use crate::problem::{Explain, Problem, Result};
use crate::protocol::{Secret, check_id, random_id};
use crate::server::base::private_file::write_private_file;

const LABEL: &str = "master key";
/// The Argon2 parameters are part of the stored format.
const ARGON2_KIB: u32 = 19 << 10;
const ARGON2_PASSES: u32 = 2;

pub enum Password {
    Given {
        current: Secret,
        /// The old password, while it is being changed.
        previous: Option<Secret>,
    },
    /// A random password, which the first start writes to this file.
    KeyFile(PathBuf),
}

pub(super) struct Installation {
    /// The id is also the password's salt, and the name of the object that marks the blob store.
    pub id: String,
    master_key: Sealed,
}

impl Installation {
    pub async fn load(connection: &mut AnyConnection) -> Result<Option<Self>> {
        let select = query("SELECT id, master_key FROM installation");
        let Some(row) = select.fetch_optional(connection).await? else { return Ok(None) };
        Ok(Some(Self { id: row.try_get(0)?, master_key: row.try_get::<String, _>(1)?.into() }))
    }

    pub fn to_text(&self) -> String {
        format!("{}:{}", self.id, self.master_key.as_str())
    }

    pub fn from_text(text: &str) -> Result<Self> {
        let parts = text.split_once(':').filter(|(id, _)| check_id(id).is_ok());
        let (id, key) = parts.ok_or_else(|| {
            Problem::new("OUTRIDER_INSTALLATION is malformed")
                .hint("copy `installation` from the `about.json` of a backup")
        })?;
        Ok(Self { id: id.to_owned(), master_key: key.to_owned().into() })
    }

    pub fn new(password: &Password) -> Result<Self> {
        let password = match password {
            Password::Given { current, .. } => current.clone(),
            Password::KeyFile(path) => {
                let key = read_key_file(path)?.filter(|key| !key.expose().is_empty());
                let key = key.unwrap_or_else(Secret::random);
                write_private_file(path, &format!("{}\n", key.expose()))?;
                key
            }
        };
        Self::sealing(random_id("installation"), &Secret::random(), &password)
    }

    fn sealing(id: String, master_key: &Secret, password: &Secret) -> Result<Self> {
        Ok(Self { master_key: Sealed::new(&derive_cipher(password, &id)?, LABEL, master_key), id })
    }

    pub async fn save(&self, connection: &mut AnyConnection) -> Result<()> {
        let upsert = query(
            "INSERT INTO installation (id, master_key) VALUES ($1, $2)
             ON CONFLICT (id) DO UPDATE SET master_key = excluded.master_key",
        );
        upsert.bind(&self.id).bind(self.master_key.as_str()).execute(connection).await?;
        Ok(())
    }

    fn open_with(&self, password: &Secret) -> Result<Option<Secret>> {
        Ok(self.master_key.open(&derive_cipher(password, &self.id)?, LABEL).ok())
    }

    /// Returns the cipher for all data and, if the password is being changed, the record to save.
    pub fn unlock(&self, password: &Password) -> Result<(Cipher, Option<Self>)> {
        let (key, changed) = match password {
            Password::KeyFile(path) => (self.open_with_file(path)?, None),
            Password::Given { current, previous } => match self.open_with(current)? {
                Some(key) => (key, None),
                None => {
                    let key = previous.as_ref().map(|old| self.open_with(old)).transpose()?;
                    let key = key.flatten().ok_or_else(wrong_password)?;
                    let changed = Self::sealing(self.id.clone(), &key, current)?;
                    (key, Some(changed))
                }
            },
        };
        Ok((Cipher::new(key.expose().as_bytes()), changed))
    }

    fn open_with_file(&self, path: &Path) -> Result<Secret> {
        let fault = match read_key_file(path)?.map(|key| self.open_with(&key)).transpose()? {
            Some(Some(key)) => return Ok(key),
            Some(None) => "is not its key",
            None => "is missing",
        };
        Err(Problem::new(format!("the data is encrypted, and `{}` {fault}", path.display())))
            .hint("restore that file, or set TFE_ENCRYPTION_PASSWORD to the data's password")
    }
}

fn derive_cipher(password: &Secret, salt: &str) -> Result<Cipher> {
    let mut key = [0; 32];
    Argon2::new(
        Algorithm::Argon2id,
        Version::V0x13,
        Params::new(ARGON2_KIB, ARGON2_PASSES, 1, None)?,
    )
    .hash_password_into(password.expose().as_bytes(), salt.as_bytes(), &mut key)?;
    Ok(Cipher::new(&key))
}

fn read_key_file(path: &Path) -> Result<Option<Secret>> {
    match fs_err::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        read => Ok(Some(read?.trim_start_matches('\u{feff}').trim().into())),
    }
}

fn wrong_password() -> Problem {
    Problem::new("TFE_ENCRYPTION_PASSWORD is not the password that the data is encrypted with")
        .hint(
            "set it to that password. To change the password, give the old one, or the content of \
         encryption.key, as OUTRIDER_PREVIOUS_ENCRYPTION_PASSWORD",
        )
}
