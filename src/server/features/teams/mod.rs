//! Teams, and the rights that are granted on projects and workspaces (`docs/guides/teams.md`).

mod api;
mod documents;
mod pages;
mod queries;
mod records;
pub mod service;

use crate::server::http::{Route, v2};

pub fn routes() -> Vec<Route> {
    [v2(api::routes()), pages::routes()].into_iter().flatten().collect()
}
