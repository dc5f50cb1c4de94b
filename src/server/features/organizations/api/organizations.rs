//! What a client asks about the server and the organization before it begins.

use axum::Json;
use axum::http::StatusCode;
use serde::Deserialize;

use crate::server::base::ORGANIZATION;
use crate::server::features::organizations::documents::{
    discovery, entitlements_resource, organization_resource,
};
use crate::server::http::jsonapi::{self, Document};
use crate::server::http::{Named, Need, Params, Route};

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

pub fn public_routes() -> Vec<Route> {
    vec![Route::get("/.well-known/terraform.json", Need::Nothing, async || Json(discovery()))]
}

#[derive(Deserialize)]
struct Search {
    #[serde(default, alias = "q[name]")]
    q: String,
}

async fn list(Params(Search { q }): Params<Search>) -> Document {
    jsonapi::all(
        ORGANIZATION.contains(&q.to_lowercase()).then(|| organization_resource(ORGANIZATION)),
    )
}

async fn read(Named(organization): Named<String>) -> Document {
    jsonapi::one(organization_resource(&organization))
}

async fn entitlements(Named(organization): Named<String>) -> Document {
    jsonapi::one(entitlements_resource(&organization))
}
