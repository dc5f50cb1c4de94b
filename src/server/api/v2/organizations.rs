//! What a client asks about the server and the organization before it begins.

use axum::http::StatusCode;
use serde_json::{Value, json};

use super::jsonapi;
use crate::server::api::body::Named;
use crate::server::api::{Document, Need, Route};
use crate::server::cli_config::ORGANIZATION;

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/ping", Need::AnyToken, StatusCode::NO_CONTENT),
        Route::get("/organizations", Need::User, async || jsonapi::all([resource(ORGANIZATION)])),
        Route::get("/organizations/{org}", Need::User, read),
        Route::get("/organizations/{org}/entitlement-set", Need::AnyToken, entitlements),
        // There are none, but a `cloud` block that names one works all the same.
        Route::get("/organizations/{org}/projects", Need::User, async || jsonapi::all([])),
    ]
}

fn resource(name: &str) -> Value {
    json!({"type": "organizations", "id": name, "attributes": {"name": name}})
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
