//! The API's routes for the variables of workspaces and of variable sets.

use axum::Extension;
use axum::body::Body;
use axum::http::StatusCode;
use serde::Deserialize;

use crate::protocol::WorkspaceId;
use crate::server::authz::{Action, Principal, Resource, may};
use crate::server::base::{Context, Failure, MAX_DOCUMENT_BYTES, Result};
use crate::server::features::variables::documents::{
    STANDARD_CATEGORIES, variable_resource, variable_resources,
};
use crate::server::features::variables::records::{VariableId, VariableOwner, VariableSetId};
use crate::server::features::variables::service;
use crate::server::http::jsonapi::{self, Created, Document};
use crate::server::http::{
    Client, Named, Need, Params, Route, Target, Tolerated, bad_query, items,
};
use crate::server::model::{Category, Workspace};

const FILTERS: &[&str] = &["filter[category]"];
/// A relationship to the owner is not read, since the path names the owner.
pub const TOLERATED_IN_VARIABLE: Tolerated = Tolerated {
    any: &["configurable", "created-at", "varset", "version-id", "workspace"],
    only: &[],
};

pub fn routes() -> Vec<Route> {
    let admin = Need::On(Action::ManageVariables, Target::WORKSPACE);
    let workspace_reader = Need::On(Action::ReadWorkspace, Target::WORKSPACE);
    let operator = Need::OnSite(Action::ManageVariableSets);
    let mut routes = vec![
        Route::get("/workspaces/{workspace}/all-vars", workspace_reader, list_effective)
            .taking(FILTERS),
    ];
    for (all, reader, writer) in [
        ("/workspaces/{workspace}/vars", workspace_reader, admin),
        ("/varsets/{set}/relationships/vars", operator, operator),
    ] {
        let one = &format!("{all}/{{variable}}");
        routes.extend([
            Route::get(all, reader, list).taking(FILTERS),
            Route::post(all, writer, create),
            Route::get(one, reader, read),
            Route::patch(one, writer, save),
            Route::delete(one, writer, delete),
        ]);
    }
    routes
}

#[derive(Deserialize)]
struct VariablePath {
    workspace: Option<WorkspaceId>,
    set: Option<VariableSetId>,
    variable: Option<VariableId>,
}

impl VariablePath {
    fn owner(&self) -> Result<VariableOwner> {
        let workspace = self.workspace.clone().map(VariableOwner::Workspace);
        let owner = workspace.or(self.set.clone().map(VariableOwner::Set));
        owner.ok_or_else(|| Failure::not_found("object"))
    }

    fn variable(&self) -> Result<&VariableId> {
        self.variable.as_ref().ok_or_else(|| Failure::not_found("variable"))
    }
}

/// Whether the caller may read apply-only values. A set's variables have no `workspace`.
fn may_apply(principal: &Principal, workspace: Option<&Workspace>) -> bool {
    let resource = workspace.map_or(Resource::Site, Resource::Workspace);
    may(principal, Action::ReadApplyOnlyVariables, resource)
}

#[derive(Deserialize)]
struct Filter {
    #[serde(rename = "filter[category]")]
    categories: Option<String>,
}

impl Filter {
    fn categories(&self) -> Result<Vec<Category>> {
        let Some(names) = &self.categories else { return Ok(STANDARD_CATEGORIES.into()) };
        let parsed: Result<_, _> =
            items(names).map(|name| serde_json::from_value(name.into())).collect();
        parsed.map_err(|error| bad_query(format!("`filter[category]` has an {error}")))
    }
}

async fn list(
    context: Context,
    principal: Principal,
    workspace: Option<Extension<Workspace>>,
    client: Client,
    Named(path): Named<VariablePath>,
    Params(filter): Params<Filter>,
) -> Result<Document> {
    let variables = match &path.workspace {
        // OpenTofu, and Terraform before it knew `all-vars`, ask here for the values that `import`
        // and `console` are to use. A CLI has no other use for this route.
        Some(workspace) if client.cli.is_some() => {
            service::list_effective_variables(&context, workspace).await?
        }
        _ => service::list_variables(&context, &path.owner()?).await?,
    };
    let may_apply = may_apply(&principal, workspace.as_deref());
    variable_resources(&context, &variables, &filter.categories()?, may_apply).map(jsonapi::all)
}

async fn list_effective(
    context: Context,
    principal: Principal,
    workspace: Workspace,
    Params(filter): Params<Filter>,
) -> Result<Document> {
    let variables = service::list_effective_variables(&context, &workspace.id).await?;
    let may_apply = may_apply(&principal, Some(&workspace));
    variable_resources(&context, &variables, &filter.categories()?, may_apply).map(jsonapi::all)
}

async fn read(
    context: Context,
    principal: Principal,
    workspace: Option<Extension<Workspace>>,
    Named(path): Named<VariablePath>,
) -> Result<Document> {
    let variable = service::get_variable(&context, &path.owner()?, path.variable()?).await?;
    variable_resource(&context, &variable, may_apply(&principal, workspace.as_deref()))
        .map(jsonapi::one)
}

/// Changes the variable that the path names, or adds one if it names none.
async fn save(
    context: Context,
    principal: Principal,
    Named(path): Named<VariablePath>,
    body: Body,
) -> Result<Document> {
    let (owner, id) = (path.owner()?, path.variable.as_ref());
    let changes = jsonapi::attributes(body, MAX_DOCUMENT_BYTES, &TOLERATED_IN_VARIABLE).await?;
    let saved = service::save_variable(&context, &principal, &owner, id, changes).await?;
    variable_resource(&context, &saved, true).map(jsonapi::one)
}

async fn create(
    context: Context,
    principal: Principal,
    path: Named<VariablePath>,
    body: Body,
) -> Result<Created> {
    Ok((StatusCode::CREATED, save(context, principal, path, body).await?))
}

async fn delete(
    context: Context,
    principal: Principal,
    Named(path): Named<VariablePath>,
) -> Result<StatusCode> {
    service::delete_variable(&context, &principal, &path.owner()?, path.variable()?).await?;
    Ok(StatusCode::NO_CONTENT)
}
