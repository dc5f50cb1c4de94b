//! Shows the audit trail. Every feature writes to it through `Db::audit`.

mod api;
mod documents;
mod queries;
pub mod service;

use crate::server::http::{Route, v2};

pub fn routes() -> Vec<Route> {
    v2(api::routes())
}
