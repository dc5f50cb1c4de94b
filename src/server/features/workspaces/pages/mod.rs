//! The list of workspaces, and a workspace's runs, settings and lock.

mod drift;
mod list;
mod lock;
mod network;
mod new_run;
mod repository;
mod runs;
mod settings;

use crate::server::http::Route;
use crate::server::http::page::request::PageRequest;

pub fn routes() -> Vec<Route> {
    let home = |request: PageRequest| async move { Ok(request.redirect("app")) };
    vec![
        Route::page("/", home),
        Route::page("/app/", home),
        Route::page("/app", list::show),
        Route::page("/app/{org}/{name}", runs::show),
        Route::page("/app/{org}/{name}/settings", settings::show),
        Route::form("/app/{org}/{name}/settings", settings::save),
        Route::page("/app/{org}/{name}/new-run", new_run::show),
        Route::form("/app/{org}/{name}/new-run", new_run::queue),
        Route::form("/app/{org}/{name}/lock", lock::lock),
        Route::form("/app/{org}/{name}/unlock", lock::unlock),
        Route::form("/app/{org}/{name}/force-unlock", lock::force_unlock),
    ]
}
