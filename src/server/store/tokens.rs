//! The tokens of users and of agent pools. Only their fingerprints are kept.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sqlx::{AssertSqlSafe, Row, query};

use super::db::{from_body, from_column, to_body};
use super::{Db, Listing, Page, PoolId, Rights, User, UserId};
use crate::protocol::{Secret, id_type};
use crate::server::failure::{Failure, Result};
use crate::server::signing::fingerprint;

id_type!(TokenId, "at");

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TokenOwner {
    User(UserId),
    Pool(PoolId),
}

impl TokenOwner {
    pub fn id(&self) -> &str {
        match self {
            Self::User(id) => id.as_str(),
            Self::Pool(id) => id.as_str(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Token {
    pub id: TokenId,
    pub owner: TokenOwner,
    pub description: String,
    pub created_at: Timestamp,
    pub expires_at: Option<Timestamp>,
    /// If set, the token has no more than these of its user's rights, and is no operator's.
    pub limit: Option<Rights>,
}

/// What leads to a token.
pub enum TokenKey<'a> {
    Id(&'a TokenId),
    Secret(&'a str),
    /// The cookie of a session that has not expired.
    Session(&'a Secret),
}

impl Token {
    pub fn new(owner: TokenOwner, description: String) -> Self {
        let (id, created_at) = (TokenId::random(), Timestamp::now());
        Self { id, owner, description, created_at, expires_at: None, limit: None }
    }

    pub fn has_expired(&self) -> bool {
        self.expires_at.is_some_and(|expiry| expiry <= Timestamp::now())
    }
}

impl Db {
    pub async fn token(&mut self, id: &TokenId) -> Result<Token> {
        let select = query("SELECT body FROM tokens WHERE id = $1").bind(id.as_str());
        self.first(select).await?.ok_or_else(|| Failure::not_found("token"))
    }

    /// It may have expired.
    pub async fn token_with(&mut self, fingerprint: &str) -> Result<Option<Token>> {
        self.first(query("SELECT body FROM tokens WHERE fingerprint = $1").bind(fingerprint)).await
    }

    /// It may have expired. Only a pool's has no user.
    pub async fn token_and_user(
        &mut self,
        key: TokenKey<'_>,
    ) -> Result<Option<(Token, Option<User>)>> {
        let select = |condition| {
            query(AssertSqlSafe(format!(
                "SELECT t.body, u.body AS holder FROM tokens t LEFT JOIN users u ON u.id = t.owner_id
                 WHERE {condition}"
            )))
        };
        let select = match key {
            TokenKey::Id(id) => select("t.id = $1").bind(id.as_str()),
            TokenKey::Secret(secret) => select("t.fingerprint = $1").bind(fingerprint(secret)),
            TokenKey::Session(cookie) => select(
                "t.id = (SELECT token_id FROM sessions WHERE fingerprint = $1 AND expires_at > $2)",
            )
            .bind(fingerprint(cookie.expose()))
            .bind(Timestamp::now().as_millisecond()),
        };
        let Some(row) = self.rows(select).await?.pop() else { return Ok(None) };
        let has_user = row.try_get::<Option<&str>, _>("holder")?.is_some();
        Ok(Some((from_body(&row)?, has_user.then(|| from_column(&row, "holder")).transpose()?)))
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

    pub async fn delete_tokens_of(&mut self, owner: &str) -> Result<()> {
        self.execute(query("DELETE FROM tokens WHERE owner_id = $1").bind(owner)).await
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
}
