//! The routes. Each declares what its caller needs, and `route` holds every request to that.

mod agent;
mod auth;
mod body;
mod client;
mod health;
mod oidc;
mod query;
mod route;
mod signed;
mod v2;
mod wrong_tokens;

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::{Next, from_fn, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json, Router};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::cli_config::SERVICES;
use super::control::{Caller, Control};
use super::failure::Failure;
use super::store::Workspace;
use super::web;
pub use auth::Need;
pub use body::{Named, chunks};
pub use client::{Client, header};
pub(super) use health::DATABASE_PATIENCE;
pub use route::Route;

type Shared = State<Arc<Control>>;
/// For a route that needs a token.
type Asker = Extension<Caller>;
/// For a route whose need is about a workspace.
type Subject = Extension<Workspace>;

fn routes() -> Vec<Route> {
    let own = vec![
        Route::get("/_health_check", Need::Nothing, health::check),
        Route::get("/.well-known/terraform.json", Need::Nothing, discovery),
        Route::get("/api/v2/meta/routes", Need::Operator, list_routes),
    ];
    [own, agent::routes(), oidc::routes(), signed::routes(), v2::routes(), web::routes()]
        .into_iter()
        .flatten()
        .collect()
}

pub fn router(control: Arc<Control>) -> Router {
    route::router(routes(), &control)
        .layer(from_fn_with_state(Arc::default(), wrong_tokens::throttle))
        .layer(from_fn(finish_response))
        .with_state(control)
}

async fn list_routes() -> Json<Value> {
    let describe =
        |route: Route| json!({"method": route.method, "path": route.path, "needs": route.need});
    Json(json!({"data": Value::from_iter(routes().into_iter().map(describe))}))
}

async fn discovery() -> Json<Map<String, Value>> {
    Json(SERVICES.into_iter().map(|id| (id.to_owned(), "/api/v2/".into())).collect())
}

async fn finish_response(request: Request, next: Next) -> Response {
    let is_go_client = client::is_go_client(request.headers());
    let mut response = next.run(request).await;
    // The CLIs retry a 5xx in silence for minutes.
    if is_go_client && response.status() == StatusCode::INSUFFICIENT_STORAGE {
        *response.status_mut() = StatusCode::UNPROCESSABLE_ENTITY;
    }
    let headers = response.headers_mut();
    headers.insert("tfp-api-version", HeaderValue::from_static("2.6"));
    // A CLI draws a plan only for a server that names this release or a later one.
    headers.insert("x-tfe-version", HeaderValue::from_static("v202302-1"));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

/// A JSON:API document.
struct Document<T = Value>(T);

impl<T: Serialize> IntoResponse for Document<T> {
    fn into_response(self) -> Response {
        ([(CONTENT_TYPE, "application/vnd.api+json")], Json(self.0)).into_response()
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let error = json!({
            "status": self.status.as_str(),
            "title": self.status.canonical_reason(),
            "code": self.code,
            "detail": self.detail,
        });
        (self.status, Document(json!({"errors": [error]}))).into_response()
    }
}
