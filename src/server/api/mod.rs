//! The routes. Every one but health and discovery needs a token or a signed URL.

mod agent;
mod auth;
mod body;
mod client;
mod signed;
mod v2;

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::{Next, from_fn, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::cli_config::{ORGANIZATION, SERVICES};
use super::control::Control;
use super::failure::{Failure, Result};

type Shared = State<Arc<Control>>;
type Routes = Router<Arc<Control>>;

pub fn router(control: Arc<Control>) -> Router {
    // The fallback is behind the token too, so that a stranger cannot tell which routes exist.
    let with_token = v2::routes()
        .fallback(async || Failure::not_found("route"))
        .layer(from_fn_with_state(control.clone(), auth::identify));
    Router::new()
        .route("/_health_check", get(health))
        .route("/.well-known/terraform.json", get(discovery))
        .merge(agent::routes(&control))
        .merge(signed::routes())
        .merge(with_token)
        .layer(from_fn(finish_response))
        .with_state(control)
}

async fn health(State(control): Shared) -> Result<&'static str> {
    control.store.read().require_organization(ORGANIZATION).await.map(|()| "OK\n")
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
