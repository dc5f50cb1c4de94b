//! The API's routes for states.

mod files;
mod outputs;
mod versions;

use crate::server::http::Route;

pub fn routes() -> Vec<Route> {
    [versions::routes(), outputs::routes()].into_iter().flatten().collect()
}

pub fn signed_routes() -> Vec<Route> {
    files::routes()
}
