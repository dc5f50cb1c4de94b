//! The tokens of users, teams and agent pools. Only their fingerprints are kept.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sqlx::{AssertSqlSafe, Row, query};

use super::rights::Rights;
use super::user::User;
use crate::protocol::Secret;
use crate::server::base::{
    Db, PoolId, Result, TeamId, TokenId, UserId, fingerprint, from_body, from_column,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TokenOwner {
    User(UserId),
    Team(TeamId),
    Pool(PoolId),
}

impl TokenOwner {
    pub fn id(&self) -> &str {
        match self {
            Self::User(id) => id.as_str(),
            Self::Team(id) => id.as_str(),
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
    /// The server made it for a sign-in or for a pipeline's identity, and deletes it once it has expired.
    #[serde(default)]
    pub is_transient: bool,
}

/// The ways to look up a token.
pub enum TokenKey<'a> {
    Id(&'a TokenId),
    Secret(&'a str),
    /// The cookie of a session that has not expired.
    Session(&'a Secret),
}

impl Token {
    pub fn new(owner: TokenOwner, description: String) -> Self {
        let (id, created_at) = (TokenId::random(), Timestamp::now());
        Self {
            id,
            owner,
            description,
            created_at,
            expires_at: None,
            limit: None,
            is_transient: false,
        }
    }

    pub fn has_expired(&self) -> bool {
        self.expires_at.is_some_and(|expiry| expiry <= Timestamp::now())
    }
}

impl Db {
    /// Finds a token by its fingerprint, even an expired one.
    pub async fn token_with(&mut self, fingerprint: &str) -> Result<Option<Token>> {
        self.first(query("SELECT body FROM tokens WHERE fingerprint = $1").bind(fingerprint)).await
    }

    /// Finds a token, even an expired one, and its user. A team's or a pool's has none.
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

    pub async fn delete_tokens_of(&mut self, owner: &str) -> Result<()> {
        self.execute(query("DELETE FROM tokens WHERE owner_id = $1").bind(owner)).await
    }
}
