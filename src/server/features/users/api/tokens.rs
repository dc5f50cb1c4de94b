//! The API's routes for the tokens of users, teams and pools.

use axum::body::Body;
use axum::http::StatusCode;
use jiff::Timestamp;
use serde::Deserialize;

use super::users::TOLERATED_IN_USER_OR_TOKEN;
use crate::server::authz::{Action, Principal, Resource, authorize};
use crate::server::base::{Context, MAX_DOCUMENT_BYTES, PoolId, Result, TeamId, TokenId};
use crate::server::features::users::documents::token_resource;
use crate::server::features::users::service::{self, NewToken};
use crate::server::features::{pools, teams};
use crate::server::http::jsonapi::{self, Created, Document, Paging};
use crate::server::http::{Named, Need, Params, Route};
use crate::server::model::{Rights, TokenOwner};

pub fn routes() -> Vec<Route> {
    let operator = Need::OnSite(Action::ManagePools);
    let of_teams = Need::OnSite(Action::ManageTeams);
    vec![
        Route::get("/users/{user}/authentication-tokens", Need::User, list_of_user),
        Route::post("/users/{user}/authentication-tokens", Need::User, create_for_user),
        Route::get("/authentication-tokens/{token}", Need::User, read),
        Route::delete("/authentication-tokens/{token}", Need::User, revoke),
        Route::get("/teams/{team}/authentication-tokens", of_teams, list_of_team),
        Route::post("/teams/{team}/authentication-tokens", of_teams, create_for_team),
        Route::get("/agent-pools/{pool}/authentication-tokens", operator, list_of_pool),
        Route::post("/agent-pools/{pool}/authentication-tokens", operator, create_for_pool),
    ]
}

async fn list(context: &Context, owner: &TokenOwner, paging: &Paging) -> Result<Document> {
    Ok(paging.document(service::list_tokens(context, owner, paging.page()).await?, token_resource))
}

async fn create(
    context: &Context,
    principal: &Principal,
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
        jsonapi::attributes(body, MAX_DOCUMENT_BYTES, &TOLERATED_IN_USER_OR_TOKEN).await?;
    let description = description.unwrap_or_default();
    let new = NewToken { description, expires_at: expired_at, limit: rights };
    let (token, secret) = service::create_token(context, principal, owner, new).await?;
    let mut resource = token_resource(&token);
    resource.attributes.token = Some(secret);
    Ok(jsonapi::created(resource))
}

/// Finds the user whose tokens the caller asks for, by id or name. Only an operator learns whether
/// another user exists.
async fn managed_user(context: &Context, principal: &Principal, key: &str) -> Result<TokenOwner> {
    let own = &principal.person()?.user;
    if key != own.id.as_str() && key != own.name {
        authorize(principal, Action::ManageUsers, Resource::Site)?;
    }
    let owner = TokenOwner::User(service::get_user(context, key).await?.id);
    authorize(principal, Action::ManageTokens, Resource::TokensOf(&owner)).map(|()| owner)
}

async fn list_of_user(
    context: Context,
    principal: Principal,
    Named(user): Named<String>,
    Params(paging): Params<Paging>,
) -> Result<Document> {
    list(&context, &managed_user(&context, &principal, &user).await?, &paging).await
}

async fn create_for_user(
    context: Context,
    principal: Principal,
    Named(user): Named<String>,
    body: Body,
) -> Result<Created> {
    create(&context, &principal, managed_user(&context, &principal, &user).await?, body).await
}

async fn read(
    context: Context,
    principal: Principal,
    Named(id): Named<TokenId>,
) -> Result<Document> {
    let token = service::get_token(&context, &id).await?;
    authorize(&principal, Action::ManageTokens, Resource::TokensOf(&token.owner))?;
    Ok(jsonapi::one(token_resource(&token)))
}

async fn revoke(
    context: Context,
    principal: Principal,
    Named(id): Named<TokenId>,
) -> Result<StatusCode> {
    service::revoke_token(&context, &principal, &id).await.map(|()| StatusCode::NO_CONTENT)
}

async fn list_of_team(
    context: Context,
    Named(id): Named<TeamId>,
    Params(paging): Params<Paging>,
) -> Result<Document> {
    let team = teams::service::get_team(&context, &id).await?;
    list(&context, &TokenOwner::Team(team.id), &paging).await
}

async fn create_for_team(
    context: Context,
    principal: Principal,
    Named(id): Named<TeamId>,
    body: Body,
) -> Result<Created> {
    create(&context, &principal, TokenOwner::Team(id), body).await
}

async fn list_of_pool(
    context: Context,
    Named(id): Named<PoolId>,
    Params(paging): Params<Paging>,
) -> Result<Document> {
    let pool = pools::service::get_pool(&context, &id).await?;
    list(&context, &TokenOwner::Pool(pool.id), &paging).await
}

async fn create_for_pool(
    context: Context,
    principal: Principal,
    Named(id): Named<PoolId>,
    body: Body,
) -> Result<Created> {
    create(&context, &principal, TokenOwner::Pool(id), body).await
}
