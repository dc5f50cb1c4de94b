//! Users and tokens for which an identity provider vouches. The caller has verified that it does.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use crate::protocol::Secret;
use crate::server::authz::Principal;
use crate::server::base::{AuditEntry, Context, Db, Page, Result, UserId, name_taken};
use crate::server::features::users::queries;
use crate::server::model::{Provider, Token, TokenOwner, User};

/// One more than this ends the oldest, so that no pipeline is ever refused for the others' sake.
const MAX_TRANSIENT_TOKENS: usize = 500;
const MAX_NAME_CHARS: usize = 70;

pub async fn identity_provider(context: &Context) -> Result<Option<Provider>> {
    context.store.read().identity_provider().await
}

/// Adds a user whose name is like `wish`. A name that is taken gets `distinction`, since the same name
/// is no sign of the same person.
pub async fn add_vouched_user(db: &mut Db, wish: &str, distinction: &str) -> Result<User> {
    let allowed = |c: &char| c.is_ascii_alphanumeric() || "-_.@+".contains(*c);
    let mut name = String::from_iter(wish.chars().filter(allowed).take(MAX_NAME_CHARS));
    if super::manage::check_user_name(&name).is_err() {
        name = format!("sso-{name}");
    }
    db.exclusive("user names").await?;
    if queries::users(db, &name, Page::ALL)
        .await?
        .items
        .iter()
        .any(|it| it.name.eq_ignore_ascii_case(&name))
    {
        name = format!("{name}+{distinction}");
    }
    let user = User { vouched_until: Some(Timestamp::now()), ..User::new(name) };
    if !queries::add_user(db, &user).await? {
        return Err(name_taken(&user.name));
    }
    let entry = AuditEntry::new(
        "user.create",
        &user.id,
        json!({"name": user.name, "by": "single sign-on"}),
    );
    db.audit(&Principal::Server, entry).await.map(|()| user)
}

pub async fn vouch_for(db: &mut Db, user: &UserId, until: Timestamp) -> Result<()> {
    let user = queries::lock_user(db, user.as_str()).await?;
    queries::save_user(db, &User { vouched_until: Some(until), ..user }).await
}

pub async fn add_transient_token(
    db: &mut Db,
    owner: TokenOwner,
    description: String,
    lifetime: Duration,
) -> Result<(Token, Secret)> {
    let mut earlier = queries::tokens_of(db, owner.id(), Page::ALL).await?.items;
    earlier.retain(|token| token.is_transient);
    for (newer, token) in earlier.iter().enumerate() {
        if token.has_expired() || newer + 1 >= MAX_TRANSIENT_TOKENS {
            queries::delete_token(db, &token.id).await?;
        }
    }
    let expires_at = Some(Timestamp::now() + lifetime);
    let (token, secret) = (
        Token { expires_at, is_transient: true, ..Token::new(owner, description) },
        Secret::random(),
    );
    queries::add_token(db, &token, &secret).await.map(|()| (token, secret))
}
