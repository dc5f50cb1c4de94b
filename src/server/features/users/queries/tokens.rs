//! Reads and writes tokens.

use sqlx::query;

use super::users::built_in_user;
use crate::protocol::Secret;
use crate::server::base::{Db, Failure, Listing, Page, Result, TokenId, fingerprint, to_body};
use crate::server::model::{Token, TokenKey, TokenOwner};

pub async fn token(db: &mut Db, id: &TokenId) -> Result<Token> {
    let select = query("SELECT body FROM tokens WHERE id = $1").bind(id.as_str());
    db.first(select).await?.ok_or_else(|| Failure::not_found("token"))
}

/// Lists the tokens of a user or a pool, newest first.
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

/// Whether `secret` is a lasting token of the built-in operator, with all of its rights.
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
