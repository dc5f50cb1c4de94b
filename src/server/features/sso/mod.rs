//! Single sign-on, `terraform login`, and pipelines that trade their identity for a token
//! (`docs/guides/single-sign-on.md`).

mod api;
mod pages;
mod queries;
mod records;
pub mod service;

use crate::server::http::{Route, v2};

pub fn routes() -> Vec<Route> {
    [v2(api::routes()), pages::routes()].into_iter().flatten().collect()
}
