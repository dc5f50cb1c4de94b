//! The API's routes for users.

mod tokens;
mod users;

use crate::server::http::Route;

pub fn routes() -> Vec<Route> {
    [users::routes(), tokens::routes()].into_iter().flatten().collect()
}
