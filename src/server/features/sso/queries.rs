//! Reads and writes the provider's subjects, the trusts and the login codes.

use sqlx::query;

use super::records::{LoginCode, Trust};
use crate::protocol::Secret;
use crate::server::base::{Db, Failure, Result, UserId, fingerprint, to_body};
use crate::server::model::User;

/// The trusts are few and are read together, so they are stored as one key.
const TRUSTS: &str = "trusted identities";

/// Finds the subject's user, and makes its other sign-ins wait until this transaction ends.
pub async fn lock_subject(db: &mut Db, issuer: &str, subject: &str) -> Result<Option<User>> {
    db.exclusive(&format!("subject {}", fingerprint(subject))).await?;
    let select = query(
        "SELECT u.body FROM sso_subjects s JOIN users u ON u.id = s.user_id
         WHERE s.issuer = $1 AND s.subject = $2",
    );
    db.first(select.bind(issuer).bind(subject)).await
}

pub async fn add_subject(db: &mut Db, issuer: &str, subject: &str, user: &UserId) -> Result<()> {
    let insert = query("INSERT INTO sso_subjects (issuer, subject, user_id) VALUES ($1, $2, $3)");
    db.execute(insert.bind(issuer).bind(subject).bind(user.as_str())).await
}

/// By name.
pub async fn trusts(db: &mut Db) -> Result<Vec<Trust>> {
    let Some(stored) = db.key(TRUSTS).await? else { return Ok(Vec::new()) };
    serde_json::from_str(stored.expose()).map_err(Failure::storage)
}

pub async fn lock_trusts(db: &mut Db) -> Result<Vec<Trust>> {
    db.exclusive(TRUSTS).await?;
    trusts(db).await
}

pub async fn save_trusts(db: &mut Db, mut trusts: Vec<Trust>) -> Result<()> {
    trusts.sort_by(|a, b| a.name.cmp(&b.name));
    db.replace_key(TRUSTS, &to_body(&trusts)?.into()).await
}

pub async fn save_login_code(db: &mut Db, secret: &Secret, code: &LoginCode) -> Result<()> {
    let upsert = query(
        "INSERT INTO login_codes (token_id, fingerprint, body) VALUES ($1, $2, $3)
         ON CONFLICT (token_id) DO UPDATE SET fingerprint = $2, body = $3",
    );
    db.execute(
        upsert.bind(code.token.as_str()).bind(fingerprint(secret.expose())).bind(to_body(code)?),
    )
    .await
}

pub async fn has_login_code(db: &mut Db, secret: &str) -> Result<bool> {
    let select = query("SELECT token_id FROM login_codes WHERE fingerprint = $1");
    Ok(!db.rows(select.bind(fingerprint(secret))).await?.is_empty())
}

pub async fn take_login_code(db: &mut Db, secret: &str) -> Result<Option<LoginCode>> {
    db.first(
        query("DELETE FROM login_codes WHERE fingerprint = $1 RETURNING body")
            .bind(fingerprint(secret)),
    )
    .await
}
