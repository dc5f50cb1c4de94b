//! Approvals: the rules that demand them, and giving one. `change/gate.rs` counts them.

mod api;
mod documents;
mod queries;
pub mod service;

use crate::server::http::{Route, v2};

pub fn routes() -> Vec<Route> {
    v2(api::routes())
}
