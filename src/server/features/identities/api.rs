//! What a cloud reads in order to verify a job's identity.

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use serde_json::{Value, json};

use super::service::{CLAIMS, IdentityKey, KeyChange};
use crate::server::base::Result;
use crate::server::http::jsonapi::{self, Document};
use crate::server::http::{Asker, Client, Need, Route, Shared};

const KEYS_PATH: &str = "/.well-known/jwks";

pub fn public_routes() -> Vec<Route> {
    vec![
        Route::get("/.well-known/openid-configuration", Need::Nothing, discovery),
        Route::get(KEYS_PATH, Need::Nothing, keys),
    ]
}

async fn discovery(State(control): Shared, client: Client) -> Json<Value> {
    let issuer = control.issuer(&client.origin);
    Json(json!({
        "issuer": issuer,
        "jwks_uri": format!("{issuer}{KEYS_PATH}"),
        "response_types_supported": ["id_token"],
        "subject_types_supported": ["public"],
        "id_token_signing_alg_values_supported": ["RS256"],
        "scopes_supported": ["openid"],
        "claims_supported": CLAIMS,
    }))
}

async fn keys(State(control): Shared) -> Result<Json<Value>> {
    let keys = control.identity_keys().await?;
    Ok(Json(json!({"keys": Value::from_iter(keys.iter().map(|key| key.public.jwk()))})))
}

async fn list(State(control): Shared) -> Result<Document> {
    let resource = |key: IdentityKey| {
        let attributes =
            json!({"status": key.status, "signing-since": key.since, "published-until": key.until});
        json!({"type": "oidc-keys", "id": key.public.id(), "attributes": attributes})
    };
    Ok(jsonapi::all(control.identity_keys().await?.into_iter().map(resource)))
}

pub fn routes() -> Vec<Route> {
    let action = |name: &str, change| {
        let act = move |State(control): Shared, Extension(caller): Asker| async move {
            control.change_identity_keys(&caller, change).await.map(|()| StatusCode::NO_CONTENT)
        };
        Route::post(&format!("/admin/oidc-settings/actions/{name}"), Need::Operator, act)
    };
    vec![
        Route::get("/admin/oidc-settings/keys", Need::Operator, list),
        action("rotate-key", KeyChange::Rotate),
        action("trim-key", KeyChange::Trim),
    ]
}
