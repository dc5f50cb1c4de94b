//! The API's routes for connections and linked accounts, and the route that hosts send events to.

mod accounts;
mod connections;
mod events;

use crate::server::http::{Route, v2};

pub fn routes() -> Vec<Route> {
    let mut routes = v2(connections::routes().into_iter().chain(accounts::routes()));
    routes.push(events::route());
    routes
}
