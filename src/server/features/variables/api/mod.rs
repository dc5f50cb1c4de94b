//! The API's routes for variables.

mod sets;
mod top_level;
mod variables;

use crate::server::http::Route;

pub fn routes() -> Vec<Route> {
    [variables::routes(), sets::routes(), top_level::routes()].into_iter().flatten().collect()
}
