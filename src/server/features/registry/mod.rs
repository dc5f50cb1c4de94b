//! The private module registry (`docs/guides/modules.md`).

mod api;
mod documents;
mod pages;
mod queries;
mod records;
pub mod service;

use crate::server::http::Route;

pub fn routes() -> Vec<Route> {
    [api::routes(), pages::routes()].into_iter().flatten().collect()
}
