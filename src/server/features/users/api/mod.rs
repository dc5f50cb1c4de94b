//! The API's routes for users.

mod team_tokens;
mod tokens;
mod users;

use crate::server::http::Route;

pub fn routes() -> Vec<Route> {
    [users::routes(), tokens::routes(), team_tokens::routes()].into_iter().flatten().collect()
}
