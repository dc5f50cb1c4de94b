//! Signed messages to other services (`docs/guides/webhooks.md`).

mod api;
mod documents;
mod queries;
mod records;
pub mod service;

use crate::server::http::{Route, v2};

pub fn routes() -> Vec<Route> {
    v2(api::routes())
}
