//! Reads and writes users.

use sqlx::query;

use crate::server::base::{Db, Failure, Listing, Page, Result, UserId, like_part, to_body};
use crate::server::model::{BUILT_IN_NAME, User};

/// `key` is an id or a name. No name looks like an id.
pub async fn user(db: &mut Db, key: &str) -> Result<User> {
    let select = query("SELECT body FROM users WHERE id = $1 OR name = $1").bind(key);
    db.first(select).await?.ok_or_else(|| Failure::not_found("user"))
}

/// Reads the user, and makes other writers of it wait until this transaction ends.
pub async fn lock_user(db: &mut Db, key: &str) -> Result<User> {
    let update = "UPDATE users SET body = body WHERE id = $1 OR name = $1 RETURNING body";
    db.first(query(update).bind(key)).await?.ok_or_else(|| Failure::not_found("user"))
}

/// Returns the built-in operator, which the first call creates.
pub async fn built_in_user(db: &mut Db) -> Result<User> {
    add_user(db, &User { operator: true, ..User::new(BUILT_IN_NAME.to_owned()) }).await?;
    user(db, BUILT_IN_NAME).await
}

/// Lists the users whose name holds `part` in any case, by name.
pub async fn users(db: &mut Db, part: &str, page: Page) -> Result<Listing<User>> {
    let [count, items] = [
        "SELECT COUNT(*) FROM users WHERE LOWER(name) LIKE $1 ESCAPE '!'",
        "SELECT body FROM users WHERE LOWER(name) LIKE $1 ESCAPE '!'
         ORDER BY name LIMIT $2 OFFSET $3",
    ]
    .map(|sql| query(sql).bind(like_part(part)));
    db.listing(count, items, page).await
}

/// Returns false if the name is taken.
pub async fn add_user(db: &mut Db, user: &User) -> Result<bool> {
    let insert = query(
        "INSERT INTO users (id, name, body) VALUES ($1, $2, $3)
         ON CONFLICT DO NOTHING RETURNING id",
    );
    let insert = insert.bind(user.id.as_str()).bind(user.name.as_str()).bind(to_body(user)?);
    Ok(!db.rows(insert).await?.is_empty())
}

pub async fn save_user(db: &mut Db, user: &User) -> Result<()> {
    let update = query("UPDATE users SET body = $2 WHERE id = $1");
    db.execute(update.bind(user.id.as_str()).bind(to_body(user)?)).await
}

pub async fn delete_user(db: &mut Db, id: &UserId) -> Result<()> {
    db.delete_tokens_of(id.as_str()).await?;
    db.delete_grants_of(id.as_str()).await?;
    db.execute(query("DELETE FROM users WHERE id = $1").bind(id.as_str())).await
}
