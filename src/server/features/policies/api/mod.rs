//! The API's routes for policy sets, their versions and policy checks.

mod checks;
mod sets;
mod versions;

use crate::server::http::Route;

pub use versions::signed_routes;

pub fn routes() -> Vec<Route> {
    [sets::routes(), versions::routes(), checks::routes()].into_iter().flatten().collect()
}
