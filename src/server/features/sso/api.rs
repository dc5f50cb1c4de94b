//! The API's routes for the identity provider, for trusts, and for what is traded for a token.

use std::collections::HashMap;

use axum::Json;
use axum::body::Body;
use axum::http::{HeaderMap, StatusCode};
use futures_util::TryStreamExt;
use humantime::format_duration;
use serde::Deserialize;
use serde_json::{Value, json};

use super::records::{Trust, TrustId};
use super::service;
use crate::server::authz::{Action, Principal};
use crate::server::base::{Context, MAX_DOCUMENT_BYTES, Result};
use crate::server::http::jsonapi::{self, Created, Document, Resource};
use crate::server::http::{Client, NOTHING_TOLERATED, Named, Need, Params, Route, bearer, chunks};
use crate::server::model::Provider;

const MAX_FORM_BYTES: u64 = 16 << 10;

pub fn routes() -> Vec<Route> {
    let operator = Need::OnSite(Action::ManageSignOn);
    vec![
        Route::get("/admin/sso", operator, read_provider),
        Route::patch("/admin/sso", operator, update_provider),
        Route::delete("/admin/sso", operator, delete_provider),
        Route::get("/admin/trusts", operator, list_trusts),
        Route::post("/admin/trusts", operator, create_trust),
        Route::delete("/admin/trusts/{trust}", operator, delete_trust),
        Route::post("/token-exchanges", Need::Nothing, trade_identity).taking(&["trust"]),
        Route::post("/oauth/token", Need::Nothing, fetch_login_token),
    ]
}

fn provider_document(context: &Context, client: &Client, provider: &Provider) -> Document {
    let attributes = json!({
        "issuer": provider.issuer,
        "client-id": provider.client_id,
        "has-client-secret": provider.client_secret.is_some(),
        "scopes": provider.scopes,
        "groups-claim": provider.groups_claim,
        "admitted-groups": provider.admitted_groups,
        "lifetime": format_duration(provider.lifetime).to_string(),
        "cli-login": provider.cli_login,
        "redirect-uri": service::callback_url(context, &client.origin),
    });
    jsonapi::one(Resource::new("sso-settings", "sso", attributes))
}

async fn read_provider(context: Context, client: Client) -> Result<Document> {
    Ok(provider_document(&context, &client, &service::get_provider(&context).await?))
}

async fn update_provider(
    context: Context,
    principal: Principal,
    client: Client,
    body: Body,
) -> Result<Document> {
    let changes = jsonapi::attributes(body, MAX_DOCUMENT_BYTES, &NOTHING_TOLERATED).await?;
    Ok(provider_document(
        &context,
        &client,
        &service::save_provider(&context, &principal, changes).await?,
    ))
}

async fn delete_provider(context: Context, principal: Principal) -> Result<StatusCode> {
    service::delete_provider(&context, &principal).await.map(|()| StatusCode::NO_CONTENT)
}

fn trust_resource(trust: &Trust) -> Resource<Value> {
    let attributes = json!({
        "name": trust.name,
        "issuer": trust.issuer,
        "audience": trust.audience,
        "claims": trust.claims,
        "team-id": trust.team,
        "lifetime": format_duration(trust.lifetime).to_string(),
    });
    Resource::new("trusts", &trust.id, attributes)
}

async fn list_trusts(context: Context) -> Result<Document> {
    Ok(jsonapi::all(service::list_trusts(&context).await?.iter().map(trust_resource)))
}

async fn create_trust(context: Context, principal: Principal, body: Body) -> Result<Created> {
    let new = jsonapi::attributes(body, MAX_DOCUMENT_BYTES, &NOTHING_TOLERATED).await?;
    Ok(jsonapi::created(trust_resource(&service::create_trust(&context, &principal, new).await?)))
}

async fn delete_trust(
    context: Context,
    principal: Principal,
    Named(id): Named<TrustId>,
) -> Result<StatusCode> {
    service::delete_trust(&context, &principal, &id).await.map(|()| StatusCode::NO_CONTENT)
}

#[derive(Deserialize)]
struct Choice {
    trust: Option<String>,
}

async fn trade_identity(
    context: Context,
    Params(choice): Params<Choice>,
    headers: HeaderMap,
) -> Result<Created> {
    let identity = bearer(&headers).unwrap_or_default();
    let (token, secret) =
        service::trade_identity(&context, identity, choice.trust.as_deref()).await?;
    let attributes =
        json!({"token": secret, "description": token.description, "expired-at": token.expires_at});
    Ok(jsonapi::created(Resource::new("authentication-tokens", &token.id, attributes)))
}

/// OAuth's token endpoint, which has its own form of requests and errors.
async fn fetch_login_token(context: Context, body: Body) -> Result<(StatusCode, Json<Value>)> {
    let form = chunks(body, "the form", MAX_FORM_BYTES).map_ok(Vec::from).try_concat().await?;
    let form: HashMap<String, String> = url::form_urlencoded::parse(&form).into_owned().collect();
    let field = |name: &str| form.get(name).map_or("", String::as_str);
    let token = service::fetch_login_token(
        &context,
        field("code"),
        field("code_verifier"),
        field("redirect_uri"),
    )
    .await?;
    Ok(match token {
        Some(token) => {
            (StatusCode::OK, Json(json!({"access_token": token, "token_type": "bearer"})))
        }
        None => {
            let why = "the code is wrong, spent or too old; log in again";
            (
                StatusCode::BAD_REQUEST,
                Json(json!({"error": "invalid_grant", "error_description": why})),
            )
        }
    })
}
