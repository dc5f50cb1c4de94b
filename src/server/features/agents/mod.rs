//! Agents and their jobs: registration, claims, leases, results and deadlines (`docs/reference/agent-protocol.md`).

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
