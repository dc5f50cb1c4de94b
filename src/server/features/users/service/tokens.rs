//! Making and revoking tokens.

use jiff::Timestamp;
use serde_json::json;

use super::manage::check_rights;
use crate::protocol::Secret;
use crate::server::authz::Caller;
use crate::server::base::{Act, Control, Failure, Result, TokenId, check_description};
use crate::server::model::{Rights, Token, TokenOwner};

const MAX_TOKENS_OF_OWNER: usize = 1000;

#[derive(Default)]
pub struct NewToken {
    pub description: String,
    pub expires_at: Option<Timestamp>,
    pub limit: Option<Rights>,
}

impl Caller {
    /// A limited token manages none, or it could make itself a wider one.
    pub fn require_manager_of(&self, owner: &TokenOwner) -> Result<()> {
        let is_own = self
            .person()
            .is_ok_and(|person| person.token.limit.is_none() && person.token.owner == *owner);
        if is_own { Ok(()) } else { self.require_operator() }
    }

    /// No token makes one that outlasts it, except an operator's, which could make a new user.
    fn latest_expiry(&self) -> Option<Timestamp> {
        self.person().ok().filter(|_| !self.is_operator())?.token.expires_at
    }
}

impl Control {
    /// The secret is returned once, and not kept.
    pub async fn create_token(
        &self,
        caller: &Caller,
        owner: TokenOwner,
        new: NewToken,
    ) -> Result<(Token, Secret)> {
        caller.require_manager_of(&owner)?;
        check_description(&new.description)?;
        new.limit.iter().try_for_each(check_rights)?;
        let token = Token {
            expires_at: [new.expires_at, caller.latest_expiry()].into_iter().flatten().min(),
            limit: new.limit,
            ..Token::new(owner, new.description)
        };
        if token.has_expired() {
            return Err(Failure::invalid("`expired-at` is in the past"));
        }
        let mut db = self.store.write().await?;
        let owner = match &token.owner {
            TokenOwner::User(user) => db.lock_user(user.as_str()).await?.name,
            TokenOwner::Pool(_) if token.limit.is_some() => {
                return Err(Failure::invalid("a pool's token has no `rights`: it admits agents"));
            }
            TokenOwner::Pool(pool) => {
                db.lock_pools().await?;
                self.pool(&mut db, pool).await?.name
            }
        };
        if db.count_tokens_of(token.owner.id()).await? >= MAX_TOKENS_OF_OWNER {
            return Err(Failure::invalid(format!(
                "{owner} has {MAX_TOKENS_OF_OWNER} tokens, which is the limit; revoke some"
            )));
        }
        let secret = Secret::random();
        db.add_token(&token, &secret).await?;
        let details = json!({
            "owner": owner,
            "description": token.description,
            "expired-at": token.expires_at,
            "rights": token.limit,
        });
        db.audit(caller, Act::new("token.create", &token.id, details)).await?;
        db.commit().await.map(|()| (token, secret))
    }

    pub async fn revoke_token(&self, caller: &Caller, id: &TokenId) -> Result<()> {
        let mut db = self.store.write().await?;
        let token = db.token(id).await?;
        caller.require_manager_of(&token.owner)?;
        db.delete_token(id).await?;
        let details = json!({"owner": token.owner.id(), "description": token.description});
        db.audit(caller, Act::new("token.revoke", id, details)).await?;
        db.commit().await
    }
}
