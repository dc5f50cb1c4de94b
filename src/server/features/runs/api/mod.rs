//! The API's routes for runs.

mod lists;
mod requests;
mod runs;

use crate::server::http::Route;

pub fn routes() -> Vec<Route> {
    [runs::routes(), lists::routes()].into_iter().flatten().collect()
}
