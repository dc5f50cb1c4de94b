//! What is done to every request and response.

use std::time::Instant;

use axum::extract::{MatchedPath, Request};
use axum::http::header::{CACHE_CONTROL, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::Response;

use super::client::is_go_client;
use crate::server::base::METRICS;

pub async fn observe_request(request: Request, next: Next) -> Response {
    let pattern = request.extensions().get().map_or("other", MatchedPath::as_str);
    let (route, began) = (("route", pattern.to_owned()), Instant::now());
    let response = next.run(request).await;
    let status = ("status", response.status().as_str().to_owned());
    METRICS.requests.get_or_create(&[route.clone(), status]).inc();
    METRICS.request_seconds.get_or_create(&[route]).observe(began.elapsed().as_secs_f64());
    response
}

pub async fn finish_response(request: Request, next: Next) -> Response {
    let is_go_client = is_go_client(request.headers());
    let mut response = next.run(request).await;
    // The CLIs would silently retry a 5xx for minutes, so a full disk is reported to them as 422.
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
