//! What a client asks about the server and the organization before it begins.

use axum::Json;
use axum::body::Body;
use axum::http::StatusCode;
use serde::Deserialize;

use super::service;
use crate::server::authz::{Action, Principal};
use crate::server::base::{Context, MAX_DOCUMENT_BYTES, Result};
use crate::server::features::organizations::documents::{
    capacity_resource, discovery, entitlements_resource, organization_resource,
};
use crate::server::features::{pools, sso};
use crate::server::http::jsonapi::{self, Document};
use crate::server::http::{Named, Need, Params, Route, Tolerated};

const TOLERATED: Tolerated = Tolerated {
    any: &["external-id"],
    only: &[("default-execution-mode", "remote"), ("default-project", "prj-default")],
};

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/ping", Need::AnyToken, StatusCode::NO_CONTENT),
        Route::get("/organizations", Need::User, list)
            .taking(&["q", "q[name]"])
            .including("organizations"),
        Route::get("/organizations/{org}", Need::User, read).including("organizations"),
        Route::patch("/organizations/{org}", Need::OnSite(Action::ManageProjects), update),
        Route::get("/organizations/{org}/entitlement-set", Need::AnyToken, entitlements),
        Route::get("/organizations/{org}/capacity", Need::User, capacity),
    ]
}

pub fn public_routes() -> Vec<Route> {
    let discover =
        async |context: Context| Json(discovery(sso::service::offers_cli_login(&context).await));
    vec![Route::get("/.well-known/terraform.json", Need::Nothing, discover)]
}

#[derive(Deserialize)]
struct Search {
    #[serde(default, alias = "q[name]")]
    q: String,
}

async fn list(context: Context, Params(Search { q }): Params<Search>) -> Result<Document> {
    let name = service::organization_name(&context).await?;
    let is_wanted = name.to_lowercase().contains(&q.to_lowercase());
    Ok(jsonapi::all(is_wanted.then(|| organization_resource(&name))))
}

async fn update(context: Context, principal: Principal, body: Body) -> Result<Document> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "kebab-case")]
    struct Attributes {
        name: Option<String>,
        accept_new_subject: bool,
    }
    let new: Attributes = jsonapi::attributes(body, MAX_DOCUMENT_BYTES, &TOLERATED).await?;
    if let Some(name) = &new.name {
        service::name_organization(&context, &principal, name, new.accept_new_subject).await?;
    }
    Ok(jsonapi::one(organization_resource(&service::organization_name(&context).await?)))
}

async fn read(Named(organization): Named<String>) -> Document {
    jsonapi::one(organization_resource(&organization))
}

async fn entitlements(Named(organization): Named<String>) -> Document {
    jsonapi::one(entitlements_resource(&organization))
}

async fn capacity(context: Context, Named(organization): Named<String>) -> Result<Document> {
    let jobs = pools::service::open_jobs(&context).await?;
    Ok(jsonapi::one(capacity_resource(&organization, &jobs)))
}
