//! The button that starts a drift check.

use axum::response::Response;

use crate::server::base::Result;
use crate::server::http::Route;
use crate::server::http::page::request::Visit;
use crate::server::model::run_path;

pub async fn check_drift(visit: Visit) -> Result<Response> {
    let workspace = visit.workspace().await?;
    let run = visit.control.check_drift(visit.caller()?, &workspace.id).await?;
    Ok(visit.redirect(&run_path(&workspace, &run.id)))
}

pub fn routes() -> Vec<Route> {
    vec![Route::form("/app/{org}/{name}/check", check_drift)]
}
