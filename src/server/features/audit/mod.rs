//! Shows the audit trail. Every feature writes to it through `Db::audit`.

mod api;
mod documents;
mod pages;
mod queries;
pub mod service;

use crate::server::http::{Route, v2};

pub fn routes() -> Vec<Route> {
    [v2(api::routes()), pages::routes()].into_iter().flatten().collect()
}
