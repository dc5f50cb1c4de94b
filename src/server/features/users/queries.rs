//! Browser sessions. Each stands for the token with which it began, and ends with it.

use jiff::Timestamp;
use sqlx::query;

use crate::protocol::Secret;
use crate::server::base::{
    Db, Failure, Listing, Page, Result, TokenId, UserId, fingerprint, literal, to_body,
};
use crate::server::model::{BUILT_IN_NAME, Token, TokenKey, TokenOwner, User};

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

    pub async fn token(&mut self, id: &TokenId) -> Result<Token> {
        let select = query("SELECT body FROM tokens WHERE id = $1").bind(id.as_str());
        self.first(select).await?.ok_or_else(|| Failure::not_found("token"))
    }

    /// Newest first.
    pub async fn tokens_of(&mut self, owner: &str, page: Page) -> Result<Listing<Token>> {
        let [count, items] = [
            "SELECT COUNT(*) FROM tokens WHERE owner_id = $1",
            "SELECT body FROM tokens WHERE owner_id = $1
             ORDER BY created_at DESC, id LIMIT $2 OFFSET $3",
        ]
        .map(|sql| query(sql).bind(owner));
        self.listing(count, items, page).await
    }

    pub async fn count_tokens_of(&mut self, owner: &str) -> Result<usize> {
        let count = query("SELECT COUNT(*) FROM tokens WHERE owner_id = $1").bind(owner);
        Ok(self.number(count).await?.unwrap_or(0) as usize)
    }

    pub async fn add_token(&mut self, token: &Token, secret: &Secret) -> Result<()> {
        let insert = query(
            "INSERT INTO tokens (id, fingerprint, owner_id, created_at, body)
             VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING",
        )
        .bind(token.id.as_str())
        .bind(fingerprint(secret.expose()))
        .bind(token.owner.id())
        .bind(token.created_at.as_millisecond())
        .bind(to_body(token)?);
        self.execute(insert).await
    }

    pub async fn delete_token(&mut self, id: &TokenId) -> Result<()> {
        self.execute(query("DELETE FROM tokens WHERE id = $1").bind(id.as_str())).await
    }

    /// Whether it is a lasting token of the built-in operator, with all of its rights.
    pub async fn is_admin_token(&mut self, secret: &str) -> Result<bool> {
        match self.token_and_user(TokenKey::Secret(secret)).await? {
            Some((Token { expires_at: None, limit: None, .. }, Some(user))) => {
                Ok(user.is_built_in())
            }
            _ => Ok(false),
        }
    }

    pub async fn add_admin_token(&mut self, secret: &Secret) -> Result<()> {
        let owner = TokenOwner::User(self.built_in_user().await?.id);
        self.add_token(&Token::new(owner, "made by the server".to_owned()), secret).await
    }

    pub async fn revoke_admin_tokens(&mut self) -> Result<()> {
        let admin = self.built_in_user().await?;
        self.delete_tokens_of(admin.id.as_str()).await
    }

    /// `key` is an id or a name. No name looks like an id.
    pub async fn user(&mut self, key: &str) -> Result<User> {
        let select = query("SELECT body FROM users WHERE id = $1 OR name = $1").bind(key);
        self.first(select).await?.ok_or_else(|| Failure::not_found("user"))
    }

    /// Reads the user, and makes other writers of it wait until this transaction ends.
    pub async fn lock_user(&mut self, key: &str) -> Result<User> {
        let update = "UPDATE users SET body = body WHERE id = $1 OR name = $1 RETURNING body";
        self.first(query(update).bind(key)).await?.ok_or_else(|| Failure::not_found("user"))
    }

    /// The first call makes it.
    pub async fn built_in_user(&mut self) -> Result<User> {
        self.add_user(&User { operator: true, ..User::new(BUILT_IN_NAME.to_owned()) }).await?;
        self.user(BUILT_IN_NAME).await
    }

    /// Those whose name holds `part`.
    pub async fn users(&mut self, part: &str, page: Page) -> Result<Listing<User>> {
        let escaped = literal(part);
        let [count, items] = [
            "SELECT COUNT(*) FROM users WHERE LOWER(name) LIKE $1 ESCAPE '!'",
            "SELECT body FROM users WHERE LOWER(name) LIKE $1 ESCAPE '!'
             ORDER BY name LIMIT $2 OFFSET $3",
        ]
        .map(|sql| query(sql).bind(format!("%{escaped}%")));
        self.listing(count, items, page).await
    }

    /// False if the name is taken.
    pub async fn add_user(&mut self, user: &User) -> Result<bool> {
        let insert = query(
            "INSERT INTO users (id, name, body) VALUES ($1, $2, $3)
             ON CONFLICT DO NOTHING RETURNING id",
        );
        let insert = insert.bind(user.id.as_str()).bind(user.name.as_str()).bind(to_body(user)?);
        Ok(!self.rows(insert).await?.is_empty())
    }

    pub async fn save_user(&mut self, user: &User) -> Result<()> {
        let update = query("UPDATE users SET body = $2 WHERE id = $1");
        self.execute(update.bind(user.id.as_str()).bind(to_body(user)?)).await
    }

    pub async fn delete_user(&mut self, id: &UserId) -> Result<()> {
        self.delete_tokens_of(id.as_str()).await?;
        self.execute(query("DELETE FROM users WHERE id = $1").bind(id.as_str())).await
    }
}
