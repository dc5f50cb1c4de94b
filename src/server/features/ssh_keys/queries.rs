//! Reads and writes the private keys with which runs fetch modules.

use sqlx::query;

use super::records::SshKey;
use crate::server::base::{Db, Failure, Filter, Listing, Page, Result, SshKeyId, to_body};

pub async fn ssh_key(db: &mut Db, id: &SshKeyId) -> Result<SshKey> {
    let select = query("SELECT body FROM ssh_keys WHERE id = $1").bind(id.as_str());
    db.first(select).await?.ok_or_else(|| Failure::not_found("SSH key"))
}

pub async fn ssh_keys(db: &mut Db, page: Page) -> Result<Listing<SshKey>> {
    db.filtered_page("ssh_keys", &Filter::default(), "name", page).await
}

pub async fn save_ssh_key(db: &mut Db, key: &SshKey) -> Result<()> {
    let upsert = query(
        "INSERT INTO ssh_keys (id, name, body) VALUES ($1, $2, $3)
         ON CONFLICT (id) DO UPDATE SET name = excluded.name, body = excluded.body",
    );
    db.execute(upsert.bind(key.id.as_str()).bind(key.name.as_str()).bind(to_body(key)?)).await
}

pub async fn delete_ssh_key(db: &mut Db, id: &SshKeyId) -> Result<()> {
    db.execute(query("DELETE FROM ssh_keys WHERE id = $1").bind(id.as_str())).await
}
