//! The health check and the metrics.

pub mod api;
pub mod service;

use crate::server::http::Route;

pub fn routes() -> Vec<Route> {
    api::routes()
}
