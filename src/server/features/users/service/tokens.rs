//! Making and revoking tokens.

use jiff::Timestamp;
use serde_json::json;

use super::manage::check_rights;
use crate::protocol::Secret;
use crate::server::authz::{Action, Person, Principal, Resource, authorize, may};
use crate::server::base::{
    AuditEntry, Context, Failure, Listing, Page, Result, TokenId, check_description,
};
use crate::server::features::users::queries;
use crate::server::features::{pools, teams};
use crate::server::model::{Rights, Token, TokenOwner};

const MAX_TOKENS_OF_OWNER: usize = 1000;

#[derive(Default)]
pub struct NewToken {
    pub description: String,
    pub expires_at: Option<Timestamp>,
    pub limit: Option<Rights>,
}

/// The secret is returned once, and not kept.
pub async fn create_token(
    context: &Context,
    principal: &Principal,
    owner: TokenOwner,
    new: NewToken,
) -> Result<(Token, Secret)> {
    authorize(principal, Action::ManageTokens, Resource::TokensOf(&owner))?;
    check_description(&new.description)?;
    new.limit.iter().try_for_each(check_rights)?;
    let token = Token {
        expires_at: [new.expires_at, latest_expiry(principal)].into_iter().flatten().min(),
        limit: new.limit,
        ..Token::new(owner, new.description)
    };
    if token.has_expired() {
        return Err(Failure::invalid("`expired-at` is in the past"));
    }
    let mut db = context.store.write().await?;
    let owner = match &token.owner {
        TokenOwner::User(user) => queries::lock_user(&mut db, user.as_str()).await?.name,
        TokenOwner::Team(team) => teams::service::hold_team(&mut db, team).await?.name,
        TokenOwner::Pool(_) if token.limit.is_some() => {
            return Err(Failure::invalid("a pool's token has no `rights`: it admits agents"));
        }
        TokenOwner::Pool(pool) => pools::service::hold_pool(context, &mut db, pool).await?.name,
    };
    if queries::count_tokens_of(&mut db, token.owner.id()).await? >= MAX_TOKENS_OF_OWNER {
        return Err(Failure::invalid(format!(
            "{owner} has {MAX_TOKENS_OF_OWNER} tokens, which is the limit; revoke some"
        )));
    }
    let secret = Secret::random();
    queries::add_token(&mut db, &token, &secret).await?;
    let details = json!({
        "owner": owner,
        "description": token.description,
        "expired-at": token.expires_at,
        "rights": token.limit,
    });
    db.audit(principal, AuditEntry::new("token.create", &token.id, details)).await?;
    db.commit().await.map(|()| (token, secret))
}

pub async fn revoke_token(context: &Context, principal: &Principal, id: &TokenId) -> Result<()> {
    let mut db = context.store.write().await?;
    let token = queries::token(&mut db, id).await?;
    authorize(principal, Action::ManageTokens, Resource::TokensOf(&token.owner))?;
    queries::delete_token(&mut db, id).await?;
    let details = json!({"owner": token.owner.id(), "description": token.description});
    db.audit(principal, AuditEntry::new("token.revoke", id, details)).await?;
    db.commit().await
}

/// No token makes one that outlasts it, except an operator's, which could make a new user anyway.
fn latest_expiry(principal: &Principal) -> Option<Timestamp> {
    let is_bound = !may(principal, Action::OutlastOwnToken, Resource::Site);
    let Person { user, token, .. } = principal.person().ok().filter(|_| is_bound)?;
    // A browser's sign-in stands for the person, whose tokens all lapse with their sign-ins.
    token.expires_at.filter(|_| !(token.is_transient && user.vouched_until.is_some()))
}

pub async fn get_token(context: &Context, id: &TokenId) -> Result<Token> {
    queries::token(&mut context.store.read(), id).await
}

pub async fn list_tokens(
    context: &Context,
    owner: &TokenOwner,
    page: Page,
) -> Result<Listing<Token>> {
    queries::tokens_of(&mut context.store.read(), owner.id(), page).await
}
