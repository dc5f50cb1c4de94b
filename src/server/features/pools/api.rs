//! The API's routes for agent pools.

mod requests;

use axum::body::Body;
use axum::http::StatusCode;
use serde::Deserialize;

use self::requests::{Request, TOLERATED_IN_POOL};
use super::documents::{View, finding_resource, pool_resource};
use super::service;
use crate::server::authz::{Action, Principal};
use crate::server::base::{Context, Page, PoolId, Result};
use crate::server::features::projects::service::{ProjectSearch, list_projects};
use crate::server::http::jsonapi::{self, Created, Document, Paging, one};
use crate::server::http::{Named, Need, Params, Route, order};

/// Any user may read pools, since a workspace's admin picks from its pool's images.
pub fn routes() -> Vec<Route> {
    let operator = Need::OnSite(Action::ManagePools);
    vec![
        Route::get("/organizations/{org}/agent-pools", Need::User, list)
            .taking(&[
                "filter[allowed_projects][name]",
                "filter[allowed_workspaces][name]",
                "q",
                "sort",
            ])
            .including("agent-pools"),
        Route::post("/organizations/{org}/agent-pools", operator, create),
        Route::get("/agent-pools/{pool}", Need::User, read).including("agent-pools"),
        Route::patch("/agent-pools/{pool}", operator, update),
        Route::delete("/agent-pools/{pool}", operator, delete),
        Route::get("/agent-pools/{pool}/checks", operator, check),
    ]
}

#[derive(Deserialize)]
struct Search {
    #[serde(default)]
    q: String,
    #[serde(default)]
    sort: String,
    #[serde(rename = "filter[allowed_workspaces][name]")]
    open_to: Option<String>,
    #[serde(rename = "filter[allowed_projects][name]")]
    open_to_project: Option<String>,
}

async fn list(
    context: Context,
    principal: Principal,
    Params(paging): Params<Paging>,
    Params(search): Params<Search>,
) -> Result<Document> {
    let view = View::of(&context, &principal).await?;
    let mut pools = service::list_pools(&context).await?;
    pools.retain(|pool| pool.name.to_lowercase().contains(&search.q.to_lowercase()));
    if let Some(name) = search.open_to {
        let workspace = service::readable_workspace_named(&context, &principal, &name).await?;
        pools.retain(|pool| workspace.as_ref().is_some_and(|it| pool.is_open_to(it)));
    }
    if let Some(name) = search.open_to_project {
        let search = ProjectSearch { names: vec![name], ..ProjectSearch::default() };
        let project = list_projects(&context, &principal, &search, Page::ALL).await?.items.pop();
        pools.retain(|pool| {
            project
                .as_ref()
                .is_some_and(|it| !pool.restricted || pool.allowed_projects.contains(&it.id))
        });
    }
    // Unless it is sorted, the list begins with the default pool.
    if !search.sort.is_empty() {
        let (by_age, is_reversed) = order(&search.sort, &[("name", false), ("created-at", true)])?;
        pools.sort_by_key(|pool| (pool.created_at.filter(|_| by_age), pool.name.clone()));
        if is_reversed {
            pools.reverse();
        }
    }
    Ok(paging.document(paging.select(pools), |pool| view.resource(pool)))
}

async fn create(context: Context, principal: Principal, body: Body) -> Result<Created> {
    let request: Request = jsonapi::data(body, &TOLERATED_IN_POOL).await?;
    let pool = service::create_pool(&context, &principal, |pool| request.apply_to(pool)).await?;
    pool_resource(&context, &principal, &pool).await.map(jsonapi::created)
}

async fn read(
    context: Context,
    principal: Principal,
    Named(id): Named<PoolId>,
) -> Result<Document> {
    let pool = service::get_pool(&context, &id).await?;
    pool_resource(&context, &principal, &pool).await.map(one)
}

async fn update(
    context: Context,
    principal: Principal,
    Named(id): Named<PoolId>,
    body: Body,
) -> Result<Document> {
    let old = service::get_pool(&context, &id).await?;
    let shown = pool_resource(&context, &principal, &old).await?;
    let request: Request = jsonapi::changes(body, &TOLERATED_IN_POOL, &shown).await?;
    let pool =
        service::update_pool(&context, &principal, &id, |pool| request.apply_to(pool)).await?;
    pool_resource(&context, &principal, &pool).await.map(one)
}

async fn delete(
    context: Context,
    principal: Principal,
    Named(id): Named<PoolId>,
) -> Result<StatusCode> {
    service::delete_pool(&context, &principal, &id).await.map(|()| StatusCode::NO_CONTENT)
}

async fn check(context: Context, Named(id): Named<PoolId>) -> Result<Document> {
    let findings = service::fleet_of(&context, &id).await?.check().await;
    Ok(jsonapi::all(findings.iter().enumerate().map(finding_resource)))
}
