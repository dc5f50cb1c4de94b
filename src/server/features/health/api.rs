//! `/_health_check`. Anyone may ask, so it names what is wrong and leaves the cause to the log.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use tokio::time::timeout;

use super::service::{DATABASE_PATIENCE, register_stored};
use crate::server::base::{Control, Failure, METRICS, ORGANIZATION, Result, failing};
use crate::server::http::{Need, Route, Shared};

const FORMAT: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub async fn check(State(control): Shared) -> Result<&'static str> {
    let mut db = control.store.read();
    let answer = timeout(DATABASE_PATIENCE, db.require_organization(ORGANIZATION)).await;
    if answer.is_err() {
        tracing::warn!("the database gave a health check no answer in {DATABASE_PATIENCE:?}");
    }
    let mut faults =
        Vec::from_iter(failing().iter().map(|name| format!("the task `{name}` has failed")));
    if !matches!(answer, Ok(Ok(()))) {
        faults.push("the database does not answer".to_owned());
    }
    if faults.is_empty() {
        return Ok("OK\n");
    }
    let detail = format!("{}; the server's log has the cause", faults.join("; "));
    Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, detail))
}

pub fn metrics_router(control: Arc<Control>) -> Router {
    Router::new().route("/metrics", get(scrape)).with_state(control)
}

async fn scrape(State(control): State<Arc<Control>>) -> Result<impl IntoResponse> {
    let mut registry = Registry::with_prefix("outrider");
    METRICS.register(&mut registry);
    // The rest is wanted most when the database is away.
    let stored = tokio::time::timeout(DATABASE_PATIENCE, register_stored(&control, &mut registry));
    let is_up = matches!(stored.await, Ok(Ok(())));
    registry.register("database_up", "Whether it answered", ConstGauge::new(i64::from(is_up)));
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry).map_err(Failure::storage)?;
    Ok(([(CONTENT_TYPE, FORMAT)], text))
}

pub fn routes() -> Vec<Route> {
    vec![Route::get("/_health_check", Need::Nothing, check)]
}
