//! Browser sessions. Each stands for the token with which it began, and ends with it.

use jiff::Timestamp;
use sqlx::query;

use super::{Db, TokenId};
use crate::protocol::Secret;
use crate::server::failure::Result;
use crate::server::signing::fingerprint;

const MAX_SESSIONS_OF_TOKEN: i64 = 100;

impl Db {
    /// The token's oldest sessions make room for it.
    pub async fn add_session(
        &mut self,
        secret: &Secret,
        token: &TokenId,
        expiry: Timestamp,
    ) -> Result<()> {
        let prune = query(
            "DELETE FROM sessions WHERE token_id = $1 AND fingerprint NOT IN (
                 SELECT fingerprint FROM sessions WHERE token_id = $1
                 ORDER BY expires_at DESC LIMIT $2)",
        );
        self.execute(prune.bind(token.as_str()).bind(MAX_SESSIONS_OF_TOKEN - 1)).await?;
        let insert =
            query("INSERT INTO sessions (fingerprint, token_id, expires_at) VALUES ($1, $2, $3)")
                .bind(fingerprint(secret.expose()))
                .bind(token.as_str())
                .bind(expiry.as_millisecond());
        self.execute(insert).await
    }

    pub async fn delete_session(&mut self, secret: &Secret) -> Result<()> {
        let delete = query("DELETE FROM sessions WHERE fingerprint = $1");
        self.execute(delete.bind(fingerprint(secret.expose()))).await
    }
}
