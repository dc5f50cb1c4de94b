//! What a cloud reads in order to verify a job's identity.

use axum::Json;
use axum::http::StatusCode;
use serde_json::{Value, json};

use super::service::{self, CLAIMS, IdentityKey, KeyChange};
use crate::server::authz::{Action, Principal};
use crate::server::base::{Context, Result};
use crate::server::http::jsonapi::{self, Document};
use crate::server::http::{Client, Need, Route};

const KEYS_PATH: &str = "/.well-known/jwks";

pub fn public_routes() -> Vec<Route> {
    vec![
        Route::get("/.well-known/openid-configuration", Need::Nothing, discovery),
        Route::get(KEYS_PATH, Need::Nothing, keys),
    ]
}

async fn discovery(context: Context, client: Client) -> Json<Value> {
    let issuer = service::issuer_url(&context, &client.origin);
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

async fn keys(context: Context) -> Result<Json<Value>> {
    let keys = service::identity_keys(&context).await?;
    Ok(Json(json!({"keys": Value::from_iter(keys.iter().map(|key| key.public.jwk()))})))
}

async fn list(context: Context) -> Result<Document> {
    let resource = |key: IdentityKey| {
        let attributes =
            json!({"status": key.status, "signing-since": key.since, "published-until": key.until});
        json!({"type": "oidc-keys", "id": key.public.id(), "attributes": attributes})
    };
    Ok(jsonapi::all(service::identity_keys(&context).await?.into_iter().map(resource)))
}

pub fn routes() -> Vec<Route> {
    let action = |name: &str, change| {
        let act = move |context: Context, principal: Principal| async move {
            service::change_identity_keys(&context, &principal, change)
                .await
                .map(|()| StatusCode::NO_CONTENT)
        };
        Route::post(
            &format!("/admin/oidc-settings/actions/{name}"),
            Need::OnSite(Action::ManageIdentityKeys),
            act,
        )
    };
    vec![
        Route::get("/admin/oidc-settings/keys", Need::OnSite(Action::ManageIdentityKeys), list),
        action("rotate-key", KeyChange::Rotate),
        action("trim-key", KeyChange::Trim),
    ]
}
