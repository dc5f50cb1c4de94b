//! Reads and writes the links between a host's accounts and users.

use sqlx::query;

use crate::server::base::{ConnectionId, Db, Filter, Result, UserId, to_body};
use crate::server::features::git_hosts::records::LinkedAccount;

/// The links of a connection whose `column` is one of `values`, or else all of them.
pub async fn find(
    db: &mut Db,
    connection: &ConnectionId,
    only: Option<(&'static str, Vec<&str>)>,
) -> Result<Vec<LinkedAccount>> {
    let mut filter = Filter::default();
    filter.and_in("connection_id", [connection]);
    if let Some((column, values)) = only {
        filter.and_in(column, values);
    }
    db.all(filter.query("SELECT body FROM git_accounts", "ORDER BY account_id")).await
}

pub async fn add(db: &mut Db, link: &LinkedAccount) -> Result<()> {
    let insert = query(
        "INSERT INTO git_accounts (connection_id, account_id, user_id, body) VALUES ($1, $2, $3, $4)",
    )
    .bind(link.connection.as_str())
    .bind(link.account.id.as_str())
    .bind(link.user.as_str());
    db.execute(insert.bind(to_body(link)?)).await
}

pub async fn delete(
    db: &mut Db,
    connection: &ConnectionId,
    user: &UserId,
) -> Result<Option<LinkedAccount>> {
    let delete =
        query("DELETE FROM git_accounts WHERE connection_id = $1 AND user_id = $2 RETURNING body");
    db.first(delete.bind(connection.as_str()).bind(user.as_str())).await
}
