//! Secrets in the database.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use sqlx::{Row, query};

use super::cipher::Cipher;
use super::db::Db;
use crate::protocol::Secret;
use crate::server::base::failure::{Damaged, Failure, Result};

/// An encrypted secret, as text for a column or a `body`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sealed(String);

impl Sealed {
    pub fn new(cipher: &Cipher, label: &str, plain: &Secret) -> Self {
        Self(BASE64_STANDARD.encode(cipher.seal(label, plain.expose().as_bytes())))
    }

    pub fn open(&self, cipher: &Cipher, label: &str) -> Result<Secret, Damaged> {
        let plain = cipher.open(label, &BASE64_STANDARD.decode(&self.0).unwrap_or_default())?;
        String::from_utf8(plain).map(Secret::from).map_err(|_| Damaged(label.to_owned()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<String> for Sealed {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl Db {
    /// Encrypts a secret. `label` names its place, such as its row's id, and it opens under no
    /// other.
    pub fn seal(&self, label: &str, plain: &Secret) -> Sealed {
        Sealed::new(self.cipher(), label, plain)
    }

    pub fn unseal(&self, label: &str, sealed: &Sealed) -> Result<Secret> {
        sealed.open(self.cipher(), label).map_err(Failure::storage)
    }

    /// Like [`Self::unseal`], where a value that does not open is no sign of damage.
    pub fn unseal_from_stranger(&self, label: &str, sealed: &Sealed) -> Option<Secret> {
        sealed.open(self.cipher(), label).ok()
    }

    /// Reads a secret that belongs to the whole installation.
    pub async fn key(&mut self, name: &str) -> Result<Option<Secret>> {
        let rows = self.rows(query("SELECT secret FROM keys WHERE name = $1").bind(name)).await?;
        rows.first().map(|row| self.unseal(name, &Sealed(row.try_get(0)?))).transpose()
    }

    /// Stores a key. Returns false, and changes nothing, if one of this name exists.
    pub async fn add_key(&mut self, name: &str, secret: &Secret) -> Result<bool> {
        let insert = query(
            "INSERT INTO keys (name, secret) VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING name",
        );
        Ok(!self.rows(insert.bind(name).bind(self.seal(name, secret).0)).await?.is_empty())
    }

    pub async fn replace_key(&mut self, name: &str, secret: &Secret) -> Result<()> {
        let upsert = query(
            "INSERT INTO keys (name, secret) VALUES ($1, $2)
             ON CONFLICT (name) DO UPDATE SET secret = excluded.secret",
        );
        self.execute(upsert.bind(name).bind(self.seal(name, secret).0)).await
    }

    /// The key that signs grants, which the first call makes.
    pub async fn grant_key(&mut self) -> Result<Secret> {
        self.add_key("grants", &Secret::random()).await?;
        Ok(self.key("grants").await?.ok_or(sqlx::Error::RowNotFound)?)
    }
}
