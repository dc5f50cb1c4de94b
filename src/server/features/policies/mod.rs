//! Policy sets, and the check of each plan against them. The plan's agent evaluates them.

mod api;
pub mod documents;
mod queries;
mod records;
pub mod service;

use crate::server::http::{Route, v2};

pub fn routes() -> Vec<Route> {
    [v2(api::routes()), api::signed_routes()].into_iter().flatten().collect()
}
