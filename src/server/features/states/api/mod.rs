//! The API's routes for states.

mod files;
mod outputs;
mod resources;
mod versions;

use crate::server::http::Route;

pub fn routes() -> Vec<Route> {
    [versions::routes(), outputs::routes(), resources::routes()].into_iter().flatten().collect()
}

pub fn signed_routes() -> Vec<Route> {
    files::routes()
}
