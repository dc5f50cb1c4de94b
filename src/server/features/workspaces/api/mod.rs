//! The API's routes for workspaces.

mod cli_version;
mod consumers;
mod lists;
mod locks;
mod many;
mod repository;
mod requests;
mod tags;
mod workspaces;

use crate::server::http::Route;

pub fn routes() -> Vec<Route> {
    [
        workspaces::routes(),
        lists::routes(),
        locks::routes(),
        tags::routes(),
        consumers::routes(),
        many::routes(),
    ]
    .into_iter()
    .flatten()
    .collect()
}
