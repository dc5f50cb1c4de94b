//! Runs from Git: a plan for each pull request, and a run for each merge (`docs/guides/git.md`).

mod api;
pub mod documents;
mod pages;
mod queries;
mod records;
pub mod service;

use crate::server::http::{Route, v2};

pub fn routes() -> Vec<Route> {
    [v2(api::routes()), pages::routes()].into_iter().flatten().collect()
}
