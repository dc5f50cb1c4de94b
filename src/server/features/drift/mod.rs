//! Drift checks: scheduled plans of what was last applied (`docs/guides/drift.md`).

mod api;
mod documents;
mod pages;
mod queries;
pub mod service;

use crate::server::http::{Route, v2};

pub fn routes() -> Vec<Route> {
    [v2(api::routes()), pages::routes()].into_iter().flatten().collect()
}
