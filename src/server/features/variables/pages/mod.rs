//! The pages of a workspace's variables, and of the variable sets.

mod cells;
mod sets;
mod workspace;

use crate::server::http::Route;

pub fn routes() -> Vec<Route> {
    vec![
        Route::page("/app/{org}/{name}/variables", workspace::show),
        Route::form("/app/{org}/{name}/variables", workspace::save),
        Route::form("/app/{org}/{name}/variables/{variable}/delete", workspace::delete),
        Route::page("/app/settings/variable-sets", sets::list),
        Route::page("/app/settings/variable-sets/{set}", sets::show),
    ]
}
