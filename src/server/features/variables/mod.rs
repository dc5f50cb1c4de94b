//! The variables of workspaces, and variable sets.

mod api;
pub mod documents;
mod pages;
mod queries;
pub mod records;
pub mod service;

use crate::server::http::{Route, v2};

pub fn routes() -> Vec<Route> {
    [v2(api::routes()), pages::routes()].into_iter().flatten().collect()
}
