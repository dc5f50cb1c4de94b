//! Dependencies between workspaces, and runs in their order (`docs/guides/dependencies.md`).

mod api;
mod documents;
mod graph;
mod pages;
mod queries;
mod records;
pub mod service;

use crate::server::http::{Route, v2};

pub fn routes() -> Vec<Route> {
    [v2(api::routes()), pages::routes()].into_iter().flatten().collect()
}
