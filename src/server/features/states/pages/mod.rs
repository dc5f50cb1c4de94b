//! The pages of a workspace's state.

mod current;
mod history;

use crate::server::http::Route;

pub fn routes() -> Vec<Route> {
    vec![
        Route::page("/app/{org}/{name}/outputs", current::outputs),
        Route::page("/app/{org}/{name}/resources", current::resources),
        Route::page("/app/{org}/{name}/states", history::list),
        Route::page("/app/{org}/{name}/states/{version}", history::compare),
    ]
}
