//! Users.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sqlx::query;

use super::db::to_body;
use super::{Db, Listing, Page, Rights};
use crate::protocol::id_type;
use crate::server::failure::{Failure, Result};

id_type!(UserId, "user");

const BUILT_IN_NAME: &str = "admin";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct User {
    pub id: UserId,
    pub name: String,
    pub created_at: Timestamp,
    /// Runs the server: has every right on every workspace, and manages all else.
    pub operator: bool,
    pub suspended: bool,
    pub rights: Rights,
}

impl User {
    pub fn new(name: String) -> Self {
        Self {
            id: UserId::random(),
            name,
            created_at: Timestamp::now(),
            operator: false,
            suspended: false,
            rights: Rights::default(),
        }
    }

    /// The operator whose token the server makes by itself.
    pub fn is_built_in(&self) -> bool {
        self.name == BUILT_IN_NAME
    }
}

impl Db {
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
    pub(super) async fn built_in_user(&mut self) -> Result<User> {
        self.add_user(&User { operator: true, ..User::new(BUILT_IN_NAME.to_owned()) }).await?;
        self.user(BUILT_IN_NAME).await
    }

    /// Those whose name holds `part`.
    pub async fn users(&mut self, part: &str, page: Page) -> Result<Listing<User>> {
        let escaped = super::search::literal(part);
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
