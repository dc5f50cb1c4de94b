//! Signed messages to other services (`docs/webhooks.md`).

mod api;
mod queries;
pub mod records;
pub mod service;

use crate::server::http::{Route, v2};

pub fn routes() -> Vec<Route> {
    v2(api::routes())
}
