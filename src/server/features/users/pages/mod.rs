//! The pages for signing in, for a user's own tokens, and for managing people.

mod people;
mod session;
mod tokens;

use crate::server::http::Route;

pub fn routes() -> Vec<Route> {
    vec![
        Route::page("/app/sign-in", session::show),
        Route::form("/app/sign-in", session::sign_in),
        Route::form("/app/sign-out", session::sign_out),
        Route::page("/app/settings/people", people::list),
        Route::form("/app/settings/people", people::create),
        Route::page("/app/settings/people/{user}", people::show),
        Route::form("/app/settings/people/{user}", people::save),
        Route::page("/app/settings/tokens", tokens::show),
        Route::form("/app/settings/tokens", tokens::create),
        Route::form("/app/settings/tokens/{token}/revoke", tokens::revoke),
    ]
}
