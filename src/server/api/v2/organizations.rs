//! What a client asks about the server and the organization before it begins.

use axum::extract::State;
use axum::http::StatusCode;
use serde_json::{Value, json};

use super::jsonapi;
use crate::server::api::body::Named;
use crate::server::api::{Document, Need, Route, Shared};
use crate::server::cli_config::ORGANIZATION;
use crate::server::failure::Result;

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/ping", Need::AnyToken, StatusCode::NO_CONTENT),
        Route::get("/organizations", Need::User, async || jsonapi::all([resource(ORGANIZATION)])),
        Route::get("/organizations/{org}", Need::User, read),
        Route::get("/organizations/{org}/entitlement-set", Need::AnyToken, entitlements),
        Route::get("/organizations/{org}/projects", Need::User, projects),
    ]
}

fn resource(name: &str) -> Value {
    json!({"type": "organizations", "id": name, "attributes": {"name": name}})
}

async fn read(State(control): Shared, Named(organization): Named<String>) -> Result<Document> {
    control.store.read().require_organization(&organization).await?;
    Ok(jsonapi::one(resource(&organization)))
}

async fn entitlements(
    State(control): Shared,
    Named(organization): Named<String>,
) -> Result<Document> {
    control.store.read().require_organization(&organization).await?;
    Ok(jsonapi::one(json!({
        "type": "entitlement-sets",
        "id": organization,
        "attributes": {"operations": true, "state-storage": true, "agents": true},
    })))
}

/// There are none, but a `cloud` block that names one works all the same.
async fn projects(State(control): Shared, Named(organization): Named<String>) -> Result<Document> {
    control.store.read().require_organization(&organization).await?;
    Ok(jsonapi::all([]))
}
