//! The API's routes for projects.

use std::collections::BTreeMap;

use axum::body::Body;
use axum::http::StatusCode;
use serde::Deserialize;

use super::documents::project_resource;
use super::service::{self, ProjectChanges, ProjectSearch};
use crate::server::authz::{Action, Principal};
use crate::server::base::{Context, ORGANIZATION, Page, ProjectId, Result};
use crate::server::http::bindings::{Binding, effective_bindings, own_bindings};
use crate::server::http::jsonapi::{self, Created, Data, Document, Paging, one};
use crate::server::http::{
    NOTHING_TOLERATED, Named, Need, Params, Route, Tolerated, items, order, tag_filters,
};

const PARAMETERS: &[&str] =
    &["filter[names]", "filter[tagged][N][key]", "filter[tagged][N][value]", "q", "sort"];
const TOLERATED_IN_PROJECT: Tolerated = Tolerated {
    any: &[],
    only: &[("default-execution-mode", "remote"), ("organization", ORGANIZATION)],
};

pub fn routes() -> Vec<Route> {
    let operator = Need::OnSite(Action::ManageProjects);
    let path = "/organizations/{org}/projects";
    vec![
        Route::get(path, Need::User, list).taking(PARAMETERS).including("projects"),
        Route::post(path, operator, create),
        Route::get("/projects/{project}", Need::User, read).including("projects"),
        Route::patch("/projects/{project}", operator, update),
        Route::delete("/projects/{project}", operator, delete),
        Route::get("/projects/{project}/tag-bindings", Need::User, tags),
        Route::get("/projects/{project}/effective-tag-bindings", Need::User, effective_tags),
        Route::patch("/projects/{project}/tag-bindings", operator, add_tags),
        Route::patch("/projects/{project}/relationships/tag-bindings", operator, replace_tags),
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
    let tags = tag_filters(&query)?;
    if tags.is_empty() {
        let found = service::list_projects(&context, &principal, &search, paging.page()).await?;
        return Ok(paging.document(found, project_resource));
    }
    // Tags have no column, and there are few projects.
    let mut found = service::list_projects(&context, &principal, &search, Page::ALL).await?.items;
    found.retain(|project| {
        tags.iter().all(|&(key, value)| {
            project.tag_bindings.get(key).is_some_and(|bound| value.is_none_or(|it| it == bound))
        })
    });
    Ok(paging.document(paging.select(found), project_resource))
}

async fn changes_in(body: Body) -> Result<ProjectChanges> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Request {
        attributes: ProjectChanges,
        relationships: Relationships,
    }
    #[derive(Default, Deserialize)]
    #[serde(rename_all = "kebab-case")]
    struct Relationships {
        tag_bindings: Option<Data<Vec<Binding>>>,
    }
    let Request { attributes, relationships } = jsonapi::data(body, &TOLERATED_IN_PROJECT).await?;
    Ok(ProjectChanges {
        tag_bindings: relationships.tag_bindings.map(|it| pairs(it.data)),
        ..attributes
    })
}

fn pairs(bindings: Vec<Binding>) -> BTreeMap<String, String> {
    bindings.into_iter().map(Binding::pair).collect()
}

async fn create(context: Context, principal: Principal, body: Body) -> Result<Created> {
    let changes = changes_in(body).await?;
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
    let changes = changes_in(body).await?;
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

async fn tags(
    context: Context,
    principal: Principal,
    Named(id): Named<ProjectId>,
) -> Result<Document> {
    let project = service::visible_project(&context, &principal, &id).await?;
    Ok(jsonapi::all(own_bindings(&project.tag_bindings)))
}

async fn effective_tags(
    context: Context,
    principal: Principal,
    Named(id): Named<ProjectId>,
) -> Result<Document> {
    let project = service::visible_project(&context, &principal, &id).await?;
    Ok(jsonapi::all(effective_bindings(id.as_str(), &project.tag_bindings)))
}

async fn add_tags(
    context: Context,
    principal: Principal,
    Named(id): Named<ProjectId>,
    body: Body,
) -> Result<Document> {
    let added_bindings = pairs(jsonapi::data(body, &NOTHING_TOLERATED).await?);
    let changes = ProjectChanges { added_bindings, ..ProjectChanges::default() };
    let project = service::save_project(&context, &principal, Some(&id), changes).await?;
    Ok(jsonapi::all(own_bindings(&project.tag_bindings)))
}

async fn replace_tags(
    context: Context,
    principal: Principal,
    Named(id): Named<ProjectId>,
    body: Body,
) -> Result<StatusCode> {
    let tag_bindings = Some(pairs(jsonapi::data(body, &NOTHING_TOLERATED).await?));
    let changes = ProjectChanges { tag_bindings, ..ProjectChanges::default() };
    service::save_project(&context, &principal, Some(&id), changes).await?;
    Ok(StatusCode::NO_CONTENT)
}
