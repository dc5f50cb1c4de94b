//! Users and tokens, as the API shows them.

use jiff::Timestamp;
use serde::Serialize;

use crate::protocol::Secret;
use crate::server::base::Actor;
use crate::server::features::teams::service::AccessLine;
use crate::server::http::jsonapi::Resource;
use crate::server::model::{Rights, Token, TokenOwner, User};

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct UserAttributes {
    username: String,
    created_at: Timestamp,
    is_admin: bool,
    is_suspended: bool,
    rights: Rights,
    /// All that the user may do. Only the answer to a request for one user has this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub access: Option<Vec<AccessLine>>,
}

pub fn user_resource(user: &User) -> Resource<UserAttributes> {
    let attributes = UserAttributes {
        username: user.name.clone(),
        created_at: user.created_at,
        is_admin: user.operator,
        is_suspended: user.suspended,
        rights: user.rights.clone(),
        access: None,
    };
    Resource::new("users", &user.id, attributes)
}

#[derive(Serialize)]
pub struct ActorAttributes {
    username: String,
}

/// The user who did something, with no more than their name. `None` for a job or the server.
pub fn actor_resource(actor: &Actor) -> Option<Resource<ActorAttributes>> {
    let attributes = ActorAttributes { username: actor.name.clone() };
    Some(Resource::new("users", actor.user.as_ref()?, attributes))
}

/// A user with no more than their name.
pub fn name_resource(user: &User) -> Resource<ActorAttributes> {
    Resource::new("users", &user.id, ActorAttributes { username: user.name.clone() })
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct TokenAttributes {
    description: Option<String>,
    created_at: Timestamp,
    expired_at: Option<Timestamp>,
    rights: Option<Rights>,
    /// Only the answer that creates a token has its secret.
    pub token: Option<Secret>,
}

pub fn token_resource(token: &Token) -> Resource<TokenAttributes> {
    let attributes = TokenAttributes {
        description: Some(token.description.clone()),
        created_at: token.created_at,
        expired_at: token.expires_at,
        rights: token.limit.clone(),
        token: None,
    };
    let resource = Resource::new("authentication-tokens", &token.id, attributes);
    match &token.owner {
        TokenOwner::User(user) => resource.link("user", "users", user),
        TokenOwner::Team(team) => resource.link("team", "teams", team),
        TokenOwner::Pool(pool) => resource.link("agent-pool", "agent-pools", pool),
    }
}

/// A team's token on the older routes, where clients expect it to have no description.
pub fn sole_token_resource(token: &Token) -> Resource<TokenAttributes> {
    let mut resource = token_resource(token);
    resource.attributes.description = None;
    resource
}
