//! Authentication tokens.

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::server::authz::Caller;
use crate::server::base::{Control, MAX_DOCUMENT_BYTES, PoolId, Result, TokenId};
use crate::server::features::users::service::NewToken;
use crate::server::http::jsonapi::{self, Created, Document, Paging, link};
use crate::server::http::{Asker, Named, Need, Params, Route, Shared, harmless};
use crate::server::model::{Rights, Token, TokenOwner};

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/users/{user}/authentication-tokens", Need::User, list_of_user),
        Route::post("/users/{user}/authentication-tokens", Need::User, create_for_user),
        Route::get("/authentication-tokens/{token}", Need::User, read),
        Route::delete("/authentication-tokens/{token}", Need::User, revoke),
        Route::get("/agent-pools/{pool}/authentication-tokens", Need::Operator, list_of_pool),
        Route::post("/agent-pools/{pool}/authentication-tokens", Need::Operator, create_for_pool),
    ]
}

fn resource(token: &Token) -> Value {
    let relationships = match &token.owner {
        TokenOwner::User(user) => json!({"user": link("users", user.as_str())}),
        TokenOwner::Pool(pool) => json!({"agent-pool": link("agent-pools", pool.as_str())}),
    };
    json!({
        "type": "authentication-tokens",
        "id": token.id,
        "attributes": {
            "description": token.description,
            "created-at": token.created_at,
            "expired-at": token.expires_at,
            "rights": token.limit,
            "token": null,
        },
        "relationships": relationships,
    })
}

pub async fn list(control: &Control, owner: &TokenOwner, paging: &Paging) -> Result<Document> {
    Ok(paging.document(control.store.read().tokens_of(owner.id(), paging.page()).await?, resource))
}

pub async fn create(
    control: &Control,
    caller: &Caller,
    owner: TokenOwner,
    body: Body,
) -> Result<Created> {
    #[derive(Default, Deserialize)]
    #[serde(rename_all = "kebab-case")]
    struct Attributes {
        description: Option<String>,
        expired_at: Option<Timestamp>,
        rights: Option<Rights>,
    }
    let Attributes { description, expired_at, rights } =
        jsonapi::attributes(body, MAX_DOCUMENT_BYTES, &harmless::USER_OR_TOKEN).await?;
    let description = description.unwrap_or_default();
    let new = NewToken { description, expires_at: expired_at, limit: rights };
    let (token, secret) = control.create_token(caller, owner, new).await?;
    let mut resource = resource(&token);
    resource["attributes"]["token"] = secret.expose().into();
    Ok(jsonapi::created(resource))
}

/// Only an operator learns whether another user exists.
async fn managed_user(control: &Control, caller: &Caller, key: &str) -> Result<TokenOwner> {
    let own = &caller.person()?.user;
    if key != own.id.as_str() && key != own.name {
        caller.require_operator()?;
    }
    let owner = TokenOwner::User(control.store.read().user(key).await?.id);
    caller.require_manager_of(&owner).map(|()| owner)
}

async fn list_of_user(
    State(control): Shared,
    Extension(caller): Asker,
    Named(user): Named<String>,
    Params(paging): Params<Paging>,
) -> Result<Document> {
    list(&control, &managed_user(&control, &caller, &user).await?, &paging).await
}

async fn create_for_user(
    State(control): Shared,
    Extension(caller): Asker,
    Named(user): Named<String>,
    body: Body,
) -> Result<Created> {
    create(&control, &caller, managed_user(&control, &caller, &user).await?, body).await
}

async fn read(
    State(control): Shared,
    Extension(caller): Asker,
    Named(id): Named<TokenId>,
) -> Result<Document> {
    let token = control.store.read().token(&id).await?;
    caller.require_manager_of(&token.owner)?;
    Ok(jsonapi::one(resource(&token)))
}

async fn revoke(
    State(control): Shared,
    Extension(caller): Asker,
    Named(id): Named<TokenId>,
) -> Result<StatusCode> {
    control.revoke_token(&caller, &id).await.map(|()| StatusCode::NO_CONTENT)
}

async fn list_of_pool(
    State(control): Shared,
    Named(id): Named<PoolId>,
    Params(paging): Params<Paging>,
) -> Result<Document> {
    let pool = control.pool(&mut control.store.read(), &id).await?;
    list(&control, &TokenOwner::Pool(pool.id), &paging).await
}

async fn create_for_pool(
    State(control): Shared,
    Extension(caller): Asker,
    Named(id): Named<PoolId>,
    body: Body,
) -> Result<Created> {
    create(&control, &caller, TokenOwner::Pool(id), body).await
}
