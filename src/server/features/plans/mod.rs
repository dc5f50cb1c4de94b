//! A plan as JSON, redacted, or as a list of changes (`docs/guides/plans.md`).

mod api;
pub mod service;

use crate::server::http::{Route, v2};

pub fn routes() -> Vec<Route> {
    [v2(api::routes()), api::signed_routes()].into_iter().flatten().collect()
}
