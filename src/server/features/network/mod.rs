//! The network rules of pools, projects and workspaces (`docs/guides/network.md`).

mod api;
mod documents;
pub mod service;

use crate::server::http::{Route, v2};

pub fn routes() -> Vec<Route> {
    v2(api::routes())
}
