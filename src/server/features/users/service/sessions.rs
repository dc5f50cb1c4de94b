//! Begins and ends browser sessions.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use crate::protocol::Secret;
use crate::server::authz::Principal;
use crate::server::base::{AuditEntry, Context, Result};
use crate::server::features::users::queries;

const LIFETIME: Duration = Duration::from_secs(12 * 60 * 60);

/// Returns a new cookie, since somebody else may have chosen the old one.
pub async fn begin_session(
    context: &Context,
    principal: &Principal,
    old_cookie: &Secret,
) -> Result<Secret> {
    let (token, cookie) = (&principal.person()?.token.id, Secret::random());
    let mut db = context.store.write().await?;
    queries::delete_session(&mut db, old_cookie).await?;
    queries::add_session(&mut db, &cookie, token, Timestamp::now() + LIFETIME).await?;
    db.audit(principal, AuditEntry::new("session.create", token, json!({}))).await?;
    db.commit().await.map(|()| cookie)
}

pub async fn end_session(context: &Context, cookie: &Secret) -> Result<()> {
    let mut db = context.store.write().await?;
    queries::delete_session(&mut db, cookie).await?;
    db.commit().await
}
