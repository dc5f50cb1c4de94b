//! The API's routes for runs.

mod comments;
mod lists;
mod requests;
mod runs;

use crate::server::http::Route;

pub fn routes() -> Vec<Route> {
    [runs::routes(), comments::routes(), lists::routes()].into_iter().flatten().collect()
}
