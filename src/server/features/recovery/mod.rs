//! Recovers a lost apply: proposes a state from all that the apply left, for a person to accept.

mod api;
mod pages;
pub mod service;

use crate::server::http::{Route, v2};

pub fn routes() -> Vec<Route> {
    [v2(api::routes()), pages::routes()].into_iter().flatten().collect()
}
