//! Configuration versions: the uploads from which runs are planned.

mod api;
pub mod documents;
mod pages;
mod queries;
pub mod service;

use crate::server::http::{Route, v2};

pub fn routes() -> Vec<Route> {
    [v2(api::routes()), api::signed_routes(), pages::routes()].into_iter().flatten().collect()
}
