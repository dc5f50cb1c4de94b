//! Variable sets.

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::http::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::protocol::WorkspaceId;
use crate::server::authz::Caller;
use crate::server::base::{Control, Failure, Listing, Result};
use crate::server::features::variables::records::{VariableSet, VariableSetId};
use crate::server::features::variables::service::VariableSetChanges;
use crate::server::http::jsonapi::{self, Created, Data, Document, Identifier, Paging, one};
use crate::server::http::{Asker, Named, Need, Params, Route, Shared, Subject, harmless};
use crate::server::model::Access;

pub fn routes() -> Vec<Route> {
    let operator = Need::Operator;
    vec![
        Route::get("/organizations/{org}/varsets", operator, list)
            .taking(&["q"])
            .including("varsets"),
        Route::post("/organizations/{org}/varsets", operator, create).including("varsets"),
        Route::get("/varsets/{set}", operator, read).including("varsets"),
        Route::patch("/varsets/{set}", operator, update).including("varsets"),
        Route::delete("/varsets/{set}", operator, delete),
        Route::post("/varsets/{set}/relationships/workspaces", operator, attach_or_detach),
        Route::delete("/varsets/{set}/relationships/workspaces", operator, attach_or_detach),
        Route::get("/workspaces/{workspace}/varsets", Need::Right(Access::Read), list_of_workspace)
            .taking(&["q"])
            .including("varsets"),
    ]
}

fn resource(set: &VariableSet) -> Value {
    let VariableSet { id, name, description, global, priority } = set;
    json!({
        "type": "varsets",
        "id": id,
        "attributes": {"name": name, "description": description, "global": global, "priority": priority},
    })
}

async fn with_workspaces(control: &Control, set: &VariableSet) -> Result<Value> {
    let attached = control.store.read().attached_workspaces(&set.id).await?;
    let links = attached.iter().map(|id| json!({"type": "workspaces", "id": id}));
    let mut resource = resource(set);
    resource["relationships"] = json!({"workspaces": {"data": Value::from_iter(links)}});
    Ok(resource)
}

#[derive(Deserialize)]
struct Search {
    #[serde(default)]
    q: String,
}

impl Search {
    fn among(&self, mut sets: Vec<VariableSet>) -> Vec<VariableSet> {
        sets.retain(|set| set.name.to_lowercase().contains(&self.q.to_lowercase()));
        sets
    }
}

async fn list(
    State(control): Shared,
    Params(paging): Params<Paging>,
    Params(search): Params<Search>,
) -> Result<Document> {
    let mut db = control.store.read();
    let Listing { items: sets, total } = paging.select(search.among(db.variable_sets().await?));
    let mut items = Vec::new();
    for set in &sets {
        items.push(with_workspaces(&control, set).await?);
    }
    Ok(paging.document(Listing { items, total }, Value::clone))
}

async fn list_of_workspace(
    State(control): Shared,
    Extension(workspace): Subject,
    Params(paging): Params<Paging>,
    Params(search): Params<Search>,
) -> Result<Document> {
    let sets = control.store.read().variable_sets_of(&workspace.id).await?;
    Ok(paging.document(paging.select(search.among(sets)), resource))
}

async fn read(State(control): Shared, Named(id): Named<VariableSetId>) -> Result<Document> {
    let set = control.store.read().variable_set(&id).await?;
    with_workspaces(&control, &set).await.map(one)
}

#[derive(Deserialize)]
struct Request {
    #[serde(default)]
    attributes: VariableSetChanges,
    #[serde(default)]
    relationships: Relationships,
}

#[derive(Default, Deserialize)]
struct Relationships {
    workspaces: Option<Data<Vec<Identifier<WorkspaceId>>>>,
    vars: Option<Data<Vec<Value>>>,
}

async fn save(
    control: &Control,
    caller: &Caller,
    id: Option<&VariableSetId>,
    body: Body,
) -> Result<Value> {
    let Request { attributes, relationships } =
        jsonapi::data(body, &harmless::VARIABLE_SET).await?;
    if relationships.vars.is_some_and(|vars| !vars.data.is_empty()) {
        return Err(Failure::invalid("POST each variable to varsets/:id/relationships/vars"));
    }
    let set = control.save_variable_set(caller, id, attributes, |attached| {
        if let Some(named) = relationships.workspaces {
            *attached = named.data.into_iter().map(|workspace| workspace.id).collect();
        }
    });
    with_workspaces(control, &set.await?).await
}

async fn create(State(control): Shared, Extension(caller): Asker, body: Body) -> Result<Created> {
    save(&control, &caller, None, body).await.map(jsonapi::created)
}

async fn update(
    State(control): Shared,
    Extension(caller): Asker,
    Named(id): Named<VariableSetId>,
    body: Body,
) -> Result<Document> {
    save(&control, &caller, Some(&id), body).await.map(one)
}

async fn attach_or_detach(
    State(control): Shared,
    Extension(caller): Asker,
    Named(id): Named<VariableSetId>,
    method: Method,
    body: Body,
) -> Result<StatusCode> {
    let named: Vec<Identifier<WorkspaceId>> = jsonapi::data(body, &harmless::NOTHING).await?;
    let saved = control.save_variable_set(&caller, Some(&id), Default::default(), |attached| {
        jsonapi::relate(attached, &method, named.into_iter().map(|workspace| workspace.id));
    });
    saved.await.map(|_| StatusCode::NO_CONTENT)
}

async fn delete(
    State(control): Shared,
    Extension(caller): Asker,
    Named(id): Named<VariableSetId>,
) -> Result<StatusCode> {
    control.delete_variable_set(&caller, &id).await.map(|()| StatusCode::NO_CONTENT)
}
