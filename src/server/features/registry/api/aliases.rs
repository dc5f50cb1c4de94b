//! The API's routes for the registry's other names.

use axum::body::Body;
use axum::http::StatusCode;
use serde::Deserialize;

use crate::server::authz::{Action, Principal};
use crate::server::base::{Context, MAX_DOCUMENT_BYTES, Result};
use crate::server::features::registry::documents::alias_resource;
use crate::server::features::registry::service;
use crate::server::http::jsonapi::{self, Created, Document, Paging};
use crate::server::http::{NOTHING_TOLERATED, Named, Need, Params, Route};

pub fn routes() -> Vec<Route> {
    let operator = Need::OnSite(Action::ManageProjects);
    let all = "/organizations/{org}/registry-aliases";
    vec![
        Route::get(all, Need::OnSite(Action::ReadModules), list),
        Route::post(all, operator, create),
        Route::delete("/registry-aliases/{alias}", operator, delete),
    ]
}

async fn list(context: Context, Params(paging): Params<Paging>) -> Result<Document> {
    Ok(paging.document(paging.select(service::list_aliases(&context).await?), alias_resource))
}

async fn create(context: Context, principal: Principal, body: Body) -> Result<Created> {
    #[derive(Default, Deserialize)]
    struct Attributes {
        name: String,
    }
    let new: Attributes = jsonapi::attributes(body, MAX_DOCUMENT_BYTES, &NOTHING_TOLERATED).await?;
    let alias = service::add_alias(&context, &principal, &new.name).await?;
    Ok(jsonapi::created(alias_resource(&alias)))
}

async fn delete(
    context: Context,
    principal: Principal,
    Named(name): Named<String>,
) -> Result<StatusCode> {
    service::delete_alias(&context, &principal, &name).await.map(|()| StatusCode::NO_CONTENT)
}
