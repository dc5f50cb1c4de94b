//! Projects, which group workspaces (`docs/guides/teams.md`).

mod api;
pub mod documents;
mod queries;
pub mod service;

use crate::server::http::{Route, v2};

pub fn routes() -> Vec<Route> {
    v2(api::routes())
}
