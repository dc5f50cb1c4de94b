//! The API's routes for pools.

mod pools;
mod requests;

use crate::server::http::Route;

pub use requests::Workspaces;

pub fn routes() -> Vec<Route> {
    pools::routes()
}
