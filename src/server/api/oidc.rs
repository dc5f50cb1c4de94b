//! What a cloud reads in order to verify a job's identity.

use axum::Json;
use axum::extract::State;
use serde_json::{Value, json};

use super::client::Client;
use super::{Need, Route, Shared};
use crate::server::control::CLAIMS;
use crate::server::failure::Result;

const KEYS_PATH: &str = "/.well-known/jwks";

pub fn routes() -> Vec<Route> {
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
