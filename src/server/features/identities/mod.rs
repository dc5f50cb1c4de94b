//! The OIDC issuer, which gives each job an identity for its cloud (`docs/guides/credentials.md`).

mod api;
mod documents;
pub mod service;

use crate::server::http::{Route, v2};

pub fn routes() -> Vec<Route> {
    [v2(api::routes()), api::public_routes()].into_iter().flatten().collect()
}
