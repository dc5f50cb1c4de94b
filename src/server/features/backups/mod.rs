//! Backs up a running server, and restores it in place (`docs/guides/backup.md`).

mod api;
mod queries;
pub mod service;

use crate::server::http::{Route, v2};

pub fn routes() -> Vec<Route> {
    v2(api::routes())
}
