//! The routes of the health check and of the metrics. Anyone may ask for the health check, so it
//! names what is wrong and leaves the cause to the log.

use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde::{Deserialize, Serialize};

use super::service::{self, HealthCheck};
use crate::server::base::{Context, Failure, FailureKind, Result};
use crate::server::http::{Need, Params, Route};

const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub fn routes() -> Vec<Route> {
    vec![Route::get("/_health_check", Need::Nothing, check).taking(&["full"])]
}

pub fn metrics_router(context: Context) -> Router {
    Router::new().route("/metrics", get(scrape)).with_state(context)
}

async fn scrape(context: Context) -> Result<impl IntoResponse> {
    let text = service::render_metrics(&context).await?;
    Ok(([(CONTENT_TYPE, OPENMETRICS)], text))
}

#[derive(Deserialize)]
struct Detail {
    full: Option<String>,
}

#[derive(Serialize)]
struct Report {
    passed: bool,
    checks: Vec<HealthCheck>,
}

async fn check(context: Context, Params(detail): Params<Detail>) -> Result<Response> {
    let checks = service::check_health(&context).await;
    let faults: Vec<_> =
        checks.iter().filter(|check| !check.passed).map(HealthCheck::fault).collect();
    let passed = faults.is_empty();
    if detail.full.is_some_and(|value| value != "0" && value != "false") {
        let status = if passed { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
        return Ok((status, Json(Report { passed, checks })).into_response());
    }
    if passed {
        return Ok("OK\n".into_response());
    }
    let detail = format!("{}; the server's log has the cause", faults.join("; "));
    Err(Failure::new(FailureKind::Unavailable, detail))
}
