//! The older routes for a workspace's variables, whose paths do not name the workspace.

use axum::body::Body;
use axum::http::StatusCode;
use serde::Deserialize;

use super::variables::TOLERATED_IN_VARIABLE;
use crate::protocol::WorkspaceId;
use crate::server::authz::{Action, Principal, find_workspace, may};
use crate::server::base::{Context, MAX_DOCUMENT_BYTES, ORGANIZATION, Result};
use crate::server::features::variables::documents::{
    STANDARD_CATEGORIES, variable_resource, variable_resources,
};
use crate::server::features::variables::records::{VariableId, VariableOwner};
use crate::server::features::variables::service::{self, VariableChanges};
use crate::server::http::jsonapi::{self, Created, Data, Document, Identifier};
use crate::server::http::{Named, Need, Params, Route, Target, parse_id};
use crate::server::model::Workspace;

const VARIABLE: Target = Target::Id("var", |context, id| {
    Box::pin(async { service::workspace_of_variable(context, &parse_id(id)?).await })
});

pub fn routes() -> Vec<Route> {
    let admin = Need::On(Action::ManageVariables, VARIABLE);
    vec![
        Route::get("/vars", Need::User, list)
            .taking(&["filter[organization][name]", "filter[workspace][name]"]),
        Route::post("/vars", Need::User, create),
        Route::patch("/vars/{var}", admin, update),
        Route::delete("/vars/{var}", admin, delete),
    ]
}

#[derive(Deserialize)]
struct Names {
    #[serde(rename = "filter[organization][name]")]
    organization: Option<String>,
    #[serde(rename = "filter[workspace][name]")]
    workspace: Option<String>,
}

async fn list(
    context: Context,
    principal: Principal,
    Params(names): Params<Names>,
) -> Result<Document> {
    let organization = names.organization.as_deref().unwrap_or(ORGANIZATION);
    let workspaces = match &names.workspace {
        Some(name) => vec![find_workspace(&context, &principal, organization, name).await?],
        None => service::readable_workspaces(&context, &principal, organization).await?,
    };
    let mut resources = Vec::new();
    for workspace in workspaces {
        let may_apply = may(&principal, Action::ReadApplyOnlyVariables, &workspace);
        let found =
            service::list_variables(&context, &VariableOwner::Workspace(workspace.id)).await?;
        resources.extend(variable_resources(&context, &found, &STANDARD_CATEGORIES, may_apply)?);
    }
    Ok(jsonapi::all(resources))
}

async fn create(context: Context, principal: Principal, body: Body) -> Result<Created> {
    #[derive(Deserialize)]
    struct Request {
        attributes: VariableChanges,
        relationships: Relationships,
    }
    #[derive(Deserialize)]
    struct Relationships {
        #[serde(alias = "configurable")]
        workspace: Data<Identifier<WorkspaceId>>,
    }
    let Request { attributes, relationships } = jsonapi::data(body, &TOLERATED_IN_VARIABLE).await?;
    let owner = VariableOwner::Workspace(relationships.workspace.data.id);
    let saved = service::save_variable(&context, &principal, &owner, None, attributes).await?;
    variable_resource(&context, &saved, true).map(jsonapi::created)
}

async fn update(
    context: Context,
    principal: Principal,
    workspace: Workspace,
    Named(id): Named<VariableId>,
    body: Body,
) -> Result<Document> {
    let changes = jsonapi::attributes(body, MAX_DOCUMENT_BYTES, &TOLERATED_IN_VARIABLE).await?;
    let owner = VariableOwner::Workspace(workspace.id);
    let saved = service::save_variable(&context, &principal, &owner, Some(&id), changes).await?;
    variable_resource(&context, &saved, true).map(jsonapi::one)
}

async fn delete(
    context: Context,
    principal: Principal,
    workspace: Workspace,
    Named(id): Named<VariableId>,
) -> Result<StatusCode> {
    service::delete_variable(&context, &principal, &VariableOwner::Workspace(workspace.id), &id)
        .await?;
    Ok(StatusCode::NO_CONTENT)
}
