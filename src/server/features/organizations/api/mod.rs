//! The API's routes for organizations.

mod organizations;
mod projects;

use crate::server::http::Route;

pub fn routes() -> Vec<Route> {
    [organizations::routes(), projects::routes()].into_iter().flatten().collect()
}

pub fn public_routes() -> Vec<Route> {
    organizations::public_routes()
}
