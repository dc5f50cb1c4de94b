//! Runs: queueing, confirming, stopping, listing and showing them.

mod actions;
mod api;
pub mod documents;
pub mod event_documents;
mod pages;
mod queries;
mod search;
pub mod service;

use crate::server::http::{Route, v2};

pub fn routes() -> Vec<Route> {
    [v2(api::routes()), pages::routes()].into_iter().flatten().collect()
}
