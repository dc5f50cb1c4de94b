//! The API's routes for variables.

mod sets;
mod variables;

use crate::server::http::Route;

pub fn routes() -> Vec<Route> {
    [variables::routes(), sets::routes()].into_iter().flatten().collect()
}
