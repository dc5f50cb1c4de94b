//! The server's side of `outrider migrate`: workspaces that await their cut-over, their copied
//! states, and the record of what was copied.

mod api;
mod queries;
mod records;
mod service;

use crate::server::http::{Route, v2};

pub fn routes() -> Vec<Route> {
    v2(api::routes())
}
