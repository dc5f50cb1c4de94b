//! The routes with which a cloud verifies a job's identity, and an operator manages the keys.

use axum::Json;
use axum::http::StatusCode;

use super::documents::{Discovery, KEYS_PATH, KeySet, key_resource};
use super::service::{self, KeyChange};
use crate::server::authz::{Action, Principal};
use crate::server::base::{Context, Result};
use crate::server::http::jsonapi::{self, Document};
use crate::server::http::{Client, Need, Route};

pub fn routes() -> Vec<Route> {
    let operator = Need::OnSite(Action::ManageIdentityKeys);
    let action = |name: &str, change| {
        let act = move |context, principal| change_keys(context, principal, change);
        Route::post(&format!("/admin/oidc-settings/actions/{name}"), operator, act)
    };
    vec![
        Route::get("/admin/oidc-settings/keys", operator, list),
        action("rotate-key", KeyChange::Rotate),
        action("trim-key", KeyChange::Trim),
    ]
}

pub fn public_routes() -> Vec<Route> {
    vec![
        Route::get("/.well-known/openid-configuration", Need::Nothing, discovery),
        Route::get(KEYS_PATH, Need::Nothing, keys),
    ]
}

async fn discovery(context: Context, client: Client) -> Json<Discovery> {
    Json(Discovery::new(service::issuer_url(&context, &client.origin)))
}

async fn keys(context: Context) -> Result<Json<KeySet>> {
    Ok(Json(KeySet::new(service::identity_keys(&context).await?)))
}

async fn list(context: Context) -> Result<Document> {
    Ok(jsonapi::all(service::identity_keys(&context).await?.iter().map(key_resource)))
}

async fn change_keys(
    context: Context,
    principal: Principal,
    change: KeyChange,
) -> Result<StatusCode> {
    service::change_identity_keys(&context, &principal, change).await?;
    Ok(StatusCode::NO_CONTENT)
}
