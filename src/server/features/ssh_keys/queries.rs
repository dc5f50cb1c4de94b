//! Private keys with which runs fetch modules.

use sqlx::query;

use super::records::SshKey;
use crate::server::base::{Db, Failure, Result, SshKeyId, to_body};

impl Db {
    pub async fn ssh_key(&mut self, id: &SshKeyId) -> Result<SshKey> {
        let select = query("SELECT body FROM ssh_keys WHERE id = $1").bind(id.as_str());
        self.first(select).await?.ok_or_else(|| Failure::not_found("SSH key"))
    }

    pub async fn ssh_keys(&mut self) -> Result<Vec<SshKey>> {
        self.all(query("SELECT body FROM ssh_keys ORDER BY name")).await
    }

    pub async fn save_ssh_key(&mut self, key: &SshKey) -> Result<()> {
        let upsert = query(
            "INSERT INTO ssh_keys (id, name, body) VALUES ($1, $2, $3)
             ON CONFLICT (id) DO UPDATE SET name = excluded.name, body = excluded.body",
        );
        self.execute(upsert.bind(key.id.as_str()).bind(key.name.as_str()).bind(to_body(key)?)).await
    }

    pub async fn delete_ssh_key(&mut self, id: &SshKeyId) -> Result<()> {
        self.execute(query("DELETE FROM ssh_keys WHERE id = $1").bind(id.as_str())).await
    }
}
