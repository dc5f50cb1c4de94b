//! Adds and deletes browser sessions.

use jiff::Timestamp;
use sqlx::query;

use crate::protocol::Secret;
use crate::server::base::{Db, Result, TokenId, fingerprint};

const MAX_SESSIONS_OF_TOKEN: i64 = 100;

/// Adds a session, and deletes the token's oldest ones if it has too many.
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
