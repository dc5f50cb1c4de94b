//! The API's routes for teams and grants.

mod grants;
mod teams;

use crate::server::http::Route;

pub fn routes() -> Vec<Route> {
    [teams::routes(), grants::routes()].into_iter().flatten().collect()
}
