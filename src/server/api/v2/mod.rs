//! The part of the Terraform Enterprise v2 API that the stock CLIs and the dispatcher use.

mod configurations;
mod jsonapi;
mod outputs;
mod run_documents;
mod runs;
mod states;
mod workspaces;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::middleware::from_fn;
use axum::routing::{get, patch, post};
use serde_json::json;

use super::body::Named;
use super::{Document, Routes, Shared, auth};
use crate::server::failure::Result;

pub fn routes() -> Routes {
    // Each of these handlers checks for itself how far a run token reaches.
    let with_any_token = Router::new()
        .route("/ping", get(StatusCode::NO_CONTENT))
        .route("/organizations/{org}/entitlement-set", get(entitlements))
        .route("/organizations/{org}/workspaces/{name}", get(workspaces::read_by_name))
        .route("/workspaces/{id}", get(workspaces::read))
        .route("/workspaces/{id}/current-state-version", get(states::current))
        .route("/workspaces/{id}/state-versions", post(states::create))
        .route("/state-versions/{id}", get(states::read));
    let for_admins = Router::new()
        .route("/organizations/{org}/workspaces", get(workspaces::list).post(workspaces::create))
        .route("/organizations/{org}/workspaces/{name}", patch(workspaces::update_by_name))
        .route("/workspaces/{id}", patch(workspaces::update))
        .route("/workspaces/{id}/actions/lock", post(workspaces::lock))
        .route("/workspaces/{id}/actions/unlock", post(workspaces::unlock))
        .route("/workspaces/{id}/actions/force-unlock", post(workspaces::force_unlock))
        .route("/workspaces/{id}/configuration-versions", post(configurations::create))
        .route("/configuration-versions/{id}", get(configurations::read))
        .route("/runs", post(runs::create))
        .route("/runs/{id}", get(runs::read))
        .route("/runs/{id}/run-events", get(runs::events))
        .route("/runs/{id}/actions/{action}", post(runs::act))
        .route("/plans/{id}", get(runs::plan))
        .route("/applies/{id}", get(runs::apply))
        .route("/workspaces/{id}/runs", get(runs::list_of_workspace))
        .route("/organizations/{org}/runs", get(runs::list_of_organization))
        .route("/organizations/{org}/runs/queue", get(runs::list_unfinished))
        .route("/workspaces/{id}/state-versions", get(states::list))
        .route("/workspaces/{id}/current-state-version-outputs", get(outputs::list))
        .route("/state-version-outputs/{id}", get(outputs::read))
        .route_layer(from_fn(auth::admin_only));
    Router::new().nest("/api/v2", for_admins.merge(with_any_token))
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
