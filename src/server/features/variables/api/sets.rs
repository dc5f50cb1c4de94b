//! The API's routes for variable sets.

use axum::body::Body;
use axum::http::{Method, StatusCode};
use serde::Deserialize;

use crate::protocol::WorkspaceId;
use crate::server::authz::{Action, Principal};
use crate::server::base::{Context, Failure, Listing, ORGANIZATION, Page, ProjectId, Result};
use crate::server::features::variables::documents::{
    SetAttributes, set_resource, set_with_workspaces,
};
use crate::server::features::variables::records::{VariableOwner, VariableSet, VariableSetId};
use crate::server::features::variables::service::{self, VariableChanges, VariableSetChanges};
use crate::server::http::jsonapi::{
    self, Created, Data, Document, Identifier, Paging, Resource, one,
};
use crate::server::http::{NOTHING_TOLERATED, Named, Need, Params, Route, Target, Tolerated};
use crate::server::model::Workspace;

const TOLERATED_IN_VARIABLE_SET: Tolerated =
    Tolerated { any: &[], only: &[("organization", ORGANIZATION)] };

pub fn routes() -> Vec<Route> {
    let reader = Need::On(Action::ReadWorkspace, Target::WORKSPACE);
    let operator = Need::OnSite(Action::ManageVariableSets);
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
        Route::post("/varsets/{set}/relationships/projects", operator, scope_to_projects),
        Route::delete("/varsets/{set}/relationships/projects", operator, scope_to_projects),
        Route::get("/workspaces/{workspace}/varsets", reader, list_of_workspace)
            .taking(&["q"])
            .including("varsets"),
        Route::get("/workspaces/{workspace}/applicable-varsets", reader, list_of_workspace),
        Route::get("/projects/{project}/varsets", operator, list_of_project)
            .taking(&["q"])
            .including("varsets"),
    ]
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
    context: Context,
    Params(paging): Params<Paging>,
    Params(search): Params<Search>,
) -> Result<Document> {
    let Listing { items: sets, total } = if search.q.is_empty() {
        service::list_sets(&context, paging.page()).await?
    } else {
        // A name may be in any script, and the databases differ on the case of such letters.
        paging.select(search.among(service::list_sets(&context, Page::ALL).await?.items))
    };
    let mut items = Vec::new();
    for set in &sets {
        items.push(set_with_workspaces(&context, set).await?);
    }
    Ok(paging.document(Listing { items, total }, Resource::clone))
}

async fn list_of_workspace(
    context: Context,
    workspace: Workspace,
    Params(paging): Params<Paging>,
    Params(search): Params<Search>,
) -> Result<Document> {
    let sets = service::sets_of_workspace(&context, &workspace.id).await?;
    Ok(paging.document(paging.select(search.among(sets)), set_resource))
}

async fn list_of_project(
    context: Context,
    Named(project): Named<ProjectId>,
    Params(paging): Params<Paging>,
    Params(search): Params<Search>,
) -> Result<Document> {
    let sets = service::sets_of_project(&context, &project).await?;
    Ok(paging.document(paging.select(search.among(sets)), set_resource))
}

async fn read(context: Context, Named(id): Named<VariableSetId>) -> Result<Document> {
    let set = service::get_set(&context, &id).await?;
    set_with_workspaces(&context, &set).await.map(one)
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
    projects: Option<Data<Vec<Identifier<ProjectId>>>>,
    vars: Option<Data<Vec<NewVariable>>>,
    parent: Option<Data<Option<Parent>>>,
}

#[derive(Deserialize)]
struct NewVariable {
    #[serde(default)]
    attributes: VariableChanges,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Parent {
    Organizations,
    Projects { id: ProjectId },
}

async fn save(
    context: &Context,
    principal: &Principal,
    id: Option<&VariableSetId>,
    body: Body,
) -> Result<Resource<SetAttributes>> {
    let Request { mut attributes, relationships } =
        jsonapi::data(body, &TOLERATED_IN_VARIABLE_SET).await?;
    let variables = relationships.vars.map(|vars| vars.data).unwrap_or_default();
    if id.is_some() && !variables.is_empty() {
        return Err(Failure::invalid("POST each variable to varsets/:id/relationships/vars"));
    }
    if let Some(Data { data: Some(Parent::Projects { id }) }) = relationships.parent {
        attributes.parent = Some(id);
    }
    let set =
        service::save_set_and_scope(context, principal, id, attributes, |attached, projects| {
            if let Some(named) = relationships.projects {
                *projects = named.data.into_iter().map(|project| project.id).collect();
            }
            if let Some(named) = relationships.workspaces {
                *attached = named.data.into_iter().map(|workspace| workspace.id).collect();
            }
        });
    let set = set.await?;
    let owner = VariableOwner::Set(set.id.clone());
    for NewVariable { attributes } in variables {
        if let Err(failure) =
            service::save_variable(context, principal, &owner, None, attributes).await
        {
            service::delete_variable_set(context, principal, &set.id).await?;
            return Err(failure);
        }
    }
    set_with_workspaces(context, &set).await
}

async fn create(context: Context, principal: Principal, body: Body) -> Result<Created> {
    save(&context, &principal, None, body).await.map(jsonapi::created)
}

async fn update(
    context: Context,
    principal: Principal,
    Named(id): Named<VariableSetId>,
    body: Body,
) -> Result<Document> {
    save(&context, &principal, Some(&id), body).await.map(one)
}

async fn attach_or_detach(
    context: Context,
    principal: Principal,
    Named(id): Named<VariableSetId>,
    method: Method,
    body: Body,
) -> Result<StatusCode> {
    let named: Vec<Identifier<WorkspaceId>> = jsonapi::data(body, &NOTHING_TOLERATED).await?;
    let ids = named.into_iter().map(|workspace| workspace.id);
    let edit = |attached: &mut _| jsonapi::relate(attached, &method, ids);
    service::save_variable_set(&context, &principal, Some(&id), Default::default(), edit).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn scope_to_projects(
    context: Context,
    principal: Principal,
    Named(id): Named<VariableSetId>,
    method: Method,
    body: Body,
) -> Result<StatusCode> {
    let named: Vec<Identifier<ProjectId>> = jsonapi::data(body, &NOTHING_TOLERATED).await?;
    let ids = named.into_iter().map(|project| project.id);
    let edit = |_: &mut _, projects: &mut _| jsonapi::relate(projects, &method, ids);
    service::save_set_and_scope(&context, &principal, Some(&id), Default::default(), edit).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn delete(
    context: Context,
    principal: Principal,
    Named(id): Named<VariableSetId>,
) -> Result<StatusCode> {
    service::delete_variable_set(&context, &principal, &id).await.map(|()| StatusCode::NO_CONTENT)
}
