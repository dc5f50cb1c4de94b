//! The registry's routes: those that manage it, and those from which the engines fetch.

mod aliases;
mod downloads;
mod modules;
mod path;
mod repository;

use crate::server::http::{Route, v2};

pub fn routes() -> Vec<Route> {
    let managing = v2(modules::routes().into_iter().chain(aliases::routes()));
    [managing, modules::signed_routes(), downloads::routes()].into_iter().flatten().collect()
}
