//! The API's routes for pools.

mod handlers;
mod requests;

use crate::server::http::Route;

pub fn routes() -> Vec<Route> {
    handlers::routes()
}
