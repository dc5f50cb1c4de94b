//! The older routes for a team's one token, and the list of all teams' tokens.

use axum::body::Body;
use axum::http::StatusCode;
use jiff::Timestamp;
use serde::Deserialize;

use crate::server::authz::{Action, Principal};
use crate::server::base::{Context, Failure, Page, Result, TeamId};
use crate::server::features::teams;
use crate::server::features::users::documents::{sole_token_resource, token_resource};
use crate::server::features::users::service::{self, NewToken};
use crate::server::http::jsonapi::{self, Created, Document, Paging};
use crate::server::http::{Named, Need, Params, Route};
use crate::server::model::{Token, TokenOwner};

/// The description that marks the token of the older routes, which leave a team's others alone.
const SOLE: &str = "(the team's own token)";

pub fn routes() -> Vec<Route> {
    let (sole, operator) =
        ("/teams/{team}/authentication-token", Need::OnSite(Action::ManageTeams));
    vec![
        Route::get(sole, operator, read),
        Route::post(sole, operator, replace),
        Route::delete(sole, operator, revoke),
        Route::get("/organizations/{org}/team-tokens", operator, list).taking(&["q"]),
    ]
}

async fn tokens_of(context: &Context, team: &TeamId) -> Result<Vec<Token>> {
    Ok(service::list_tokens(context, &TokenOwner::Team(team.clone()), Page::ALL).await?.items)
}

/// There is more than one only if two requests have replaced it at once.
async fn sole_tokens(context: &Context, team: &TeamId) -> Result<Vec<Token>> {
    let mut tokens = tokens_of(context, team).await?;
    tokens.retain(|token| token.description == SOLE);
    Ok(tokens)
}

async fn read(context: Context, Named(team): Named<TeamId>) -> Result<Document> {
    let token =
        sole_tokens(&context, &team).await?.pop().ok_or_else(|| Failure::not_found("token"))?;
    Ok(jsonapi::one(sole_token_resource(&token)))
}

async fn replace(
    context: Context,
    principal: Principal,
    Named(team): Named<TeamId>,
    body: Body,
) -> Result<Created> {
    #[derive(Default, Deserialize)]
    #[serde(rename_all = "kebab-case")]
    struct Attributes {
        expired_at: Option<Timestamp>,
    }
    let Attributes { expired_at } = jsonapi::optional_attributes(body).await?;
    let earlier = sole_tokens(&context, &team).await?;
    let new = NewToken { description: SOLE.to_owned(), expires_at: expired_at, limit: None };
    let (token, secret) =
        service::create_token(&context, &principal, TokenOwner::Team(team), new).await?;
    for token in earlier {
        service::revoke_token(&context, &principal, &token.id).await?;
    }
    let mut resource = sole_token_resource(&token);
    resource.attributes.token = Some(secret);
    Ok(jsonapi::created(resource))
}

async fn revoke(
    context: Context,
    principal: Principal,
    Named(team): Named<TeamId>,
) -> Result<StatusCode> {
    let tokens = sole_tokens(&context, &team).await?;
    for token in &tokens {
        service::revoke_token(&context, &principal, &token.id).await?;
    }
    tokens.first().map(|_| StatusCode::NO_CONTENT).ok_or_else(|| Failure::not_found("token"))
}

#[derive(Deserialize)]
struct Search {
    /// A part of the team's name.
    #[serde(default)]
    q: String,
}

async fn list(
    context: Context,
    Params(paging): Params<Paging>,
    Params(Search { q }): Params<Search>,
) -> Result<Document> {
    let mut tokens = Vec::new();
    for team in teams::service::list_teams(&context).await? {
        if team.name.to_lowercase().contains(&q.to_lowercase()) {
            tokens.extend(tokens_of(&context, &team.id).await?);
        }
    }
    Ok(paging.document(paging.select(tokens), token_resource))
}
