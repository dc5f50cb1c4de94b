//! The logs of plans and applies: taking them from agents, and serving them to clients.

mod api;
pub mod service;

use crate::server::http::Route;

pub fn routes() -> Vec<Route> {
    api::routes()
}
