//! Reads and writes repositories.

use sqlx::query;

use crate::server::base::{ConnectionId, Db, RepositoryId, Result, to_body};
use crate::server::features::git_hosts::records::{Chore, Repository};

/// Every transaction that writes more than one of a repository's rows calls this first, so that two
/// cannot take them in different orders.
pub async fn hold(db: &mut Db, id: &RepositoryId) -> Result<()> {
    db.exclusive(id.as_str()).await
}

pub async fn find(db: &mut Db, id: &RepositoryId) -> Result<Option<Repository>> {
    db.first(query("SELECT body FROM git_repositories WHERE id = $1").bind(id.as_str())).await
}

pub async fn of_connection(db: &mut Db, connection: &ConnectionId) -> Result<Vec<Repository>> {
    let select =
        query("SELECT body FROM git_repositories WHERE connection_id = $1 ORDER BY identifier");
    db.all(select.bind(connection.as_str())).await
}

pub async fn is_followed(db: &mut Db, id: &RepositoryId) -> Result<bool> {
    let select = query(
        "SELECT id FROM workspaces WHERE repository_id = $1
         UNION ALL SELECT id FROM registry_modules WHERE repository_id = $1 LIMIT 1",
    );
    Ok(!db.rows(select.bind(id.as_str())).await?.is_empty())
}

pub async fn add(db: &mut Db, repository: &Repository) -> Result<()> {
    let id = repository.id.as_str();
    let insert = query(
        "INSERT INTO git_repositories (id, connection_id, identifier, body) VALUES ($1, $2, $3, $4)",
    )
    .bind(id)
    .bind(repository.connection.as_str())
    .bind(repository.identifier.as_str());
    db.execute(insert.bind(to_body(repository)?)).await?;
    for chore in [Chore::Look, Chore::Send] {
        let insert = query("INSERT INTO git_chores (repository_id, chore) VALUES ($1, $2)");
        db.execute(insert.bind(id).bind(<&str>::from(chore))).await?;
    }
    Ok(())
}

pub async fn update(db: &mut Db, repository: &Repository) -> Result<()> {
    let update = query("UPDATE git_repositories SET body = $2 WHERE id = $1");
    db.execute(update.bind(repository.id.as_str()).bind(to_body(repository)?)).await
}

pub async fn delete(db: &mut Db, id: &RepositoryId) -> Result<()> {
    db.execute(query("DELETE FROM git_repositories WHERE id = $1").bind(id.as_str())).await
}
