//! Agent pools and their tokens.

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::Value;

use super::requests::Request;
use crate::server::authz::Caller;
use crate::server::base::{Control, ORGANIZATION, PoolId, Result};
use crate::server::features::pools::documents::View;
use crate::server::features::pools::records::AgentPool;
use crate::server::http::jsonapi::{self, Created, Document, Paging, one};
use crate::server::http::{Asker, Named, Need, Params, Route, Shared, harmless, order};
use crate::server::model::Access;

/// Any user may read pools, since a workspace's admin picks from its pool's images.
pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/organizations/{org}/agent-pools", Need::User, list)
            .taking(&["filter[allowed_workspaces][name]", "q", "sort"])
            .including("agent-pools"),
        Route::post("/organizations/{org}/agent-pools", Need::Operator, create),
        Route::get("/agent-pools/{pool}", Need::User, read).including("agent-pools"),
        Route::patch("/agent-pools/{pool}", Need::Operator, update),
        Route::delete("/agent-pools/{pool}", Need::Operator, delete),
    ]
}

async fn resource(control: &Control, caller: &Caller, pool: &AgentPool) -> Result<Value> {
    Ok(View::of(control, caller, ORGANIZATION).await?.resource(pool))
}

#[derive(Deserialize)]
struct Search {
    #[serde(default)]
    q: String,
    #[serde(default)]
    sort: String,
    #[serde(rename = "filter[allowed_workspaces][name]")]
    open_to: Option<String>,
}

async fn list(
    State(control): Shared,
    Extension(caller): Asker,
    Named(organization): Named<String>,
    Params(paging): Params<Paging>,
    Params(search): Params<Search>,
) -> Result<Document> {
    let view = View::of(&control, &caller, &organization).await?;
    let mut pools = control.pools(&mut control.store.read()).await?;
    pools.retain(|pool| pool.name.to_lowercase().contains(&search.q.to_lowercase()));
    if let Some(name) = search.open_to {
        let named = control.store.read().workspace_in_any_case(&organization, &name).await?;
        let workspace = named.filter(|it| caller.may(Access::Read, &it.name));
        pools.retain(|pool| workspace.as_ref().is_some_and(|it| pool.is_open_to(&it.id)));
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

async fn create(State(control): Shared, Extension(caller): Asker, body: Body) -> Result<Created> {
    let request: Request = jsonapi::data(body, &harmless::POOL).await?;
    let pool = control.create_pool(&caller, |pool| request.apply_to(pool)).await?;
    resource(&control, &caller, &pool).await.map(jsonapi::created)
}

async fn read(
    State(control): Shared,
    Extension(caller): Asker,
    Named(id): Named<PoolId>,
) -> Result<Document> {
    let pool = control.pool(&mut control.store.read(), &id).await?;
    resource(&control, &caller, &pool).await.map(one)
}

async fn update(
    State(control): Shared,
    Extension(caller): Asker,
    Named(id): Named<PoolId>,
    body: Body,
) -> Result<Document> {
    let old = control.pool(&mut control.store.read(), &id).await?;
    let shown = resource(&control, &caller, &old).await?;
    let request: Request = jsonapi::changes(body, &harmless::POOL, &shown).await?;
    let pool = control.update_pool(&caller, &id, |pool| request.apply_to(pool)).await?;
    resource(&control, &caller, &pool).await.map(one)
}

async fn delete(
    State(control): Shared,
    Extension(caller): Asker,
    Named(id): Named<PoolId>,
) -> Result<StatusCode> {
    control.delete_pool(&caller, &id).await.map(|()| StatusCode::NO_CONTENT)
}
