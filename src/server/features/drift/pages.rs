//! The button that starts a drift check.

use axum::response::Response;

use super::service;
use crate::server::base::Result;
use crate::server::http::Route;
use crate::server::http::page::request::PageRequest;
use crate::server::model::run_path;

pub async fn check_drift(request: PageRequest) -> Result<Response> {
    let workspace = request.workspace().await?;
    let run = service::check_drift(&request.context, request.principal()?, &workspace.id).await?;
    Ok(request.redirect(&run_path(&workspace, &run.id)))
}

pub fn routes() -> Vec<Route> {
    vec![Route::form("/app/{org}/{name}/check", check_drift)]
}
