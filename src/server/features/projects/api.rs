//! The API's routes for projects.

use std::collections::BTreeMap;

use axum::body::Body;
use axum::http::StatusCode;

use super::documents::project_resource;
use super::service::{self, ProjectSearch};
use crate::server::authz::{Action, Principal};
use crate::server::base::{Context, Listing, MAX_DOCUMENT_BYTES, ORGANIZATION, ProjectId, Result};
use crate::server::http::jsonapi::{self, Created, Document, Paging, one};
use crate::server::http::{Named, Need, Params, Route, Tolerated, items, order};

const PARAMETERS: &[&str] =
    &["filter[names]", "filter[tagged][N][key]", "filter[tagged][N][value]", "q", "sort"];
const TOLERATED_IN_PROJECT: Tolerated =
    Tolerated { any: &[], only: &[("organization", ORGANIZATION)] };

pub fn routes() -> Vec<Route> {
    let operator = Need::OnSite(Action::ManageProjects);
    let path = "/organizations/{org}/projects";
    vec![
        Route::get(path, Need::User, list).taking(PARAMETERS).including("projects"),
        Route::post(path, operator, create),
        Route::get("/projects/{project}", Need::User, read).including("projects"),
        Route::patch("/projects/{project}", operator, update),
        Route::delete("/projects/{project}", operator, delete),
    ]
}

async fn list(
    context: Context,
    principal: Principal,
    Params(paging): Params<Paging>,
    Params(query): Params<BTreeMap<String, String>>,
) -> Result<Document> {
    let value = |name: &str| query.get(name).map_or("", String::as_str);
    let search = ProjectSearch {
        id: None,
        names: items(value("filter[names]")).map(str::to_owned).collect(),
        name_part: value("q").to_owned(),
        is_reversed: order(value("sort"), &[("name", ())])?.1,
    };
    // No project has tags.
    let found = if query.iter().any(|(it, tag)| it.starts_with("filter[tagged]") && !tag.is_empty())
    {
        Listing { items: Vec::new(), total: 0 }
    } else {
        service::list_projects(&context, &principal, &search, paging.page()).await?
    };
    Ok(paging.document(found, project_resource))
}

async fn create(context: Context, principal: Principal, body: Body) -> Result<Created> {
    let changes = jsonapi::attributes(body, MAX_DOCUMENT_BYTES, &TOLERATED_IN_PROJECT).await?;
    let project = service::save_project(&context, &principal, None, changes).await?;
    Ok(jsonapi::created(project_resource(&project)))
}

async fn read(
    context: Context,
    principal: Principal,
    Named(id): Named<ProjectId>,
) -> Result<Document> {
    Ok(one(project_resource(&service::visible_project(&context, &principal, &id).await?)))
}

async fn update(
    context: Context,
    principal: Principal,
    Named(id): Named<ProjectId>,
    body: Body,
) -> Result<Document> {
    let changes = jsonapi::attributes(body, MAX_DOCUMENT_BYTES, &TOLERATED_IN_PROJECT).await?;
    let project = service::save_project(&context, &principal, Some(&id), changes).await?;
    Ok(one(project_resource(&project)))
}

async fn delete(
    context: Context,
    principal: Principal,
    Named(id): Named<ProjectId>,
) -> Result<StatusCode> {
    service::delete_project(&context, &principal, &id).await.map(|()| StatusCode::NO_CONTENT)
}
