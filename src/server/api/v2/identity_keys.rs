//! The keys that sign the jobs' identities.

use axum::Extension;
use axum::extract::State;
use axum::http::StatusCode;
use serde_json::json;

use super::jsonapi;
use crate::server::api::{Asker, Document, Need, Route, Shared};
use crate::server::control::{IdentityKey, KeyChange};
use crate::server::failure::Result;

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

async fn list(State(control): Shared) -> Result<Document> {
    let resource = |key: IdentityKey| {
        let attributes =
            json!({"status": key.status, "signing-since": key.since, "published-until": key.until});
        json!({"type": "oidc-keys", "id": key.public.id(), "attributes": attributes})
    };
    Ok(jsonapi::all(control.identity_keys().await?.into_iter().map(resource)))
}
