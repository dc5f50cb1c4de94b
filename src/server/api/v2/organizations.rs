//! What a client asks about the server and the organization before it begins.

use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::jsonapi;
use crate::server::api::body::{Named, Params};
use crate::server::api::{Document, Need, Route};
use crate::server::cli_config::ORGANIZATION;

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/ping", Need::AnyToken, StatusCode::NO_CONTENT),
        Route::get("/organizations", Need::User, list)
            .taking(&["q", "q[name]"])
            .including("organizations"),
        Route::get("/organizations/{org}", Need::User, read).including("organizations"),
        Route::get("/organizations/{org}/entitlement-set", Need::AnyToken, entitlements),
    ]
}

pub(super) fn resource(name: &str) -> Value {
    json!({"type": "organizations", "id": name, "attributes": {"name": name}})
}

#[derive(Deserialize)]
struct Search {
    #[serde(default, alias = "q[name]")]
    q: String,
}

async fn list(Params(Search { q }): Params<Search>) -> Document {
    jsonapi::all(ORGANIZATION.contains(&q.to_lowercase()).then(|| resource(ORGANIZATION)))
}

async fn read(Named(organization): Named<String>) -> Document {
    jsonapi::one(resource(&organization))
}

async fn entitlements(Named(organization): Named<String>) -> Document {
    jsonapi::one(json!({
        "type": "entitlement-sets",
        "id": organization,
        "attributes": {"operations": true, "state-storage": true, "agents": true},
    }))
}
