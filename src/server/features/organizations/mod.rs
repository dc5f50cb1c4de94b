//! The one organization, which clients ask about before they begin.

mod api;
pub mod documents;
mod queries;
pub mod service;

use crate::server::http::{Route, v2};

pub fn routes() -> Vec<Route> {
    [v2(api::routes()), api::public_routes()].into_iter().flatten().collect()
}
