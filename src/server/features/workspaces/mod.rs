//! Workspaces: their settings, tags and locks (`docs/guides/workspaces.md`).

mod api;
pub mod documents;
mod pages;
mod queries;
mod search;
pub mod service;

use crate::server::http::{Route, v2};

pub fn routes() -> Vec<Route> {
    [v2(api::routes()), pages::routes()].into_iter().flatten().collect()
}
