//! Reads and writes connections.

use sqlx::query;

use crate::server::base::{ConnectionId, Db, Failure, Result, to_body};
use crate::server::features::git_hosts::records::Connection;

/// Makes whoever else changes a connection, or begins to use one, wait. Take any workspace's lock first.
pub async fn hold(db: &mut Db) -> Result<()> {
    db.exclusive("git connections").await
}

pub async fn get(db: &mut Db, id: &ConnectionId) -> Result<Connection> {
    let select = query("SELECT body FROM git_connections WHERE id = $1").bind(id.as_str());
    db.first(select).await?.ok_or_else(|| Failure::not_found("Git connection"))
}

pub async fn all(db: &mut Db) -> Result<Vec<Connection>> {
    db.all(query("SELECT body FROM git_connections ORDER BY name")).await
}

pub async fn save(db: &mut Db, connection: &Connection) -> Result<()> {
    let upsert = query(
        "INSERT INTO git_connections (id, name, body) VALUES ($1, $2, $3)
         ON CONFLICT (id) DO UPDATE SET name = excluded.name, body = excluded.body",
    )
    .bind(connection.id.as_str())
    .bind(connection.name.as_str());
    db.execute(upsert.bind(to_body(connection)?)).await
}

pub async fn delete(db: &mut Db, id: &ConnectionId) -> Result<()> {
    db.execute(query("DELETE FROM git_connections WHERE id = $1").bind(id.as_str())).await
}
