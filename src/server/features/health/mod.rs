//! The health check and the metrics.

mod api;
mod queries;
pub mod service;

use crate::server::http::Route;

pub use api::metrics_router;

pub fn routes() -> Vec<Route> {
    api::routes()
}
