//! Reads and writes users, their tokens and their sessions.

use jiff::Timestamp;
use sqlx::query;

use crate::protocol::Secret;
use crate::server::base::{
    Db, Failure, Listing, Page, Result, TokenId, UserId, fingerprint, like_literal, to_body,
};
use crate::server::model::{BUILT_IN_NAME, Token, TokenKey, TokenOwner, User};

const MAX_SESSIONS_OF_TOKEN: i64 = 100;

/// The token's oldest sessions make room for it.
pub async fn add_session(
    db: &mut Db,
    secret: &Secret,
    token: &TokenId,
    expiry: Timestamp,
) -> Result<()> {
    let prune = query(
        "DELETE FROM sessions WHERE token_id = $1 AND fingerprint NOT IN (
             SELECT fingerprint FROM sessions WHERE token_id = $1
             ORDER BY expires_at DESC LIMIT $2)",
    );
    db.execute(prune.bind(token.as_str()).bind(MAX_SESSIONS_OF_TOKEN - 1)).await?;
    let insert =
        query("INSERT INTO sessions (fingerprint, token_id, expires_at) VALUES ($1, $2, $3)")
            .bind(fingerprint(secret.expose()))
            .bind(token.as_str())
            .bind(expiry.as_millisecond());
    db.execute(insert).await
}

pub async fn delete_session(db: &mut Db, secret: &Secret) -> Result<()> {
    let delete = query("DELETE FROM sessions WHERE fingerprint = $1");
    db.execute(delete.bind(fingerprint(secret.expose()))).await
}

pub async fn token(db: &mut Db, id: &TokenId) -> Result<Token> {
    let select = query("SELECT body FROM tokens WHERE id = $1").bind(id.as_str());
    db.first(select).await?.ok_or_else(|| Failure::not_found("token"))
}

/// Newest first.
pub async fn tokens_of(db: &mut Db, owner: &str, page: Page) -> Result<Listing<Token>> {
    let [count, items] = [
        "SELECT COUNT(*) FROM tokens WHERE owner_id = $1",
        "SELECT body FROM tokens WHERE owner_id = $1
         ORDER BY created_at DESC, id LIMIT $2 OFFSET $3",
    ]
    .map(|sql| query(sql).bind(owner));
    db.listing(count, items, page).await
}

pub async fn count_tokens_of(db: &mut Db, owner: &str) -> Result<usize> {
    let count = query("SELECT COUNT(*) FROM tokens WHERE owner_id = $1").bind(owner);
    Ok(db.number(count).await?.unwrap_or(0) as usize)
}

pub async fn add_token(db: &mut Db, token: &Token, secret: &Secret) -> Result<()> {
    let insert = query(
        "INSERT INTO tokens (id, fingerprint, owner_id, created_at, body)
         VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING",
    )
    .bind(token.id.as_str())
    .bind(fingerprint(secret.expose()))
    .bind(token.owner.id())
    .bind(token.created_at.as_millisecond())
    .bind(to_body(token)?);
    db.execute(insert).await
}

pub async fn delete_token(db: &mut Db, id: &TokenId) -> Result<()> {
    db.execute(query("DELETE FROM tokens WHERE id = $1").bind(id.as_str())).await
}

/// Whether it is a lasting token of the built-in operator, with all of its rights.
pub async fn is_admin_token(db: &mut Db, secret: &str) -> Result<bool> {
    match db.token_and_user(TokenKey::Secret(secret)).await? {
        Some((Token { expires_at: None, limit: None, .. }, Some(user))) => Ok(user.is_built_in()),
        _ => Ok(false),
    }
}

pub async fn add_admin_token(db: &mut Db, secret: &Secret) -> Result<()> {
    let owner = TokenOwner::User(built_in_user(db).await?.id);
    add_token(db, &Token::new(owner, "made by the server".to_owned()), secret).await
}

pub async fn revoke_admin_tokens(db: &mut Db) -> Result<()> {
    let admin = built_in_user(db).await?;
    db.delete_tokens_of(admin.id.as_str()).await
}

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

/// The first call makes it.
pub async fn built_in_user(db: &mut Db) -> Result<User> {
    add_user(db, &User { operator: true, ..User::new(BUILT_IN_NAME.to_owned()) }).await?;
    user(db, BUILT_IN_NAME).await
}

/// Those whose name holds `part`.
pub async fn users(db: &mut Db, part: &str, page: Page) -> Result<Listing<User>> {
    let escaped = like_literal(part);
    let [count, items] = [
        "SELECT COUNT(*) FROM users WHERE LOWER(name) LIKE $1 ESCAPE '!'",
        "SELECT body FROM users WHERE LOWER(name) LIKE $1 ESCAPE '!'
         ORDER BY name LIMIT $2 OFFSET $3",
    ]
    .map(|sql| query(sql).bind(format!("%{escaped}%")));
    db.listing(count, items, page).await
}

/// False if the name is taken.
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
    db.execute(query("DELETE FROM users WHERE id = $1").bind(id.as_str())).await
}
