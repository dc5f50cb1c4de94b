//! The variables of workspaces and of variable sets.

use axum::Extension;
use axum::body::Body;
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::protocol::WorkspaceId;
use crate::server::authz::{Action, Principal, Resource, may};
use crate::server::base::{Context, Failure, MAX_DOCUMENT_BYTES, Result};
use crate::server::features::variables::records::{
    StoredVariable, VariableId, VariableOwner, VariableSetId,
};
use crate::server::features::variables::service;
use crate::server::http::jsonapi::{self, Created, Document, link};
use crate::server::http::{
    Client, Named, Need, Params, Route, Target, Tolerated, bad_query, items,
};
use crate::server::model::{Category, Workspace};

const FILTERS: &[&str] = &["filter[category]"];
/// The path names the owner.
pub const TOLERATED_IN_VARIABLE: Tolerated = Tolerated {
    any: &["configurable", "created-at", "varset", "version-id", "workspace"],
    only: &[],
};

pub fn routes() -> Vec<Route> {
    let mut routes = vec![
        Route::get(
            "/workspaces/{workspace}/all-vars",
            Need::On(Action::ReadWorkspace, Target::WORKSPACE),
            list_effective,
        )
        .taking(FILTERS),
    ];
    for (all, reader, writer) in [
        (
            "/workspaces/{workspace}/vars",
            Need::On(Action::ReadWorkspace, Target::WORKSPACE),
            Need::On(Action::ManageVariables, Target::WORKSPACE),
        ),
        (
            "/varsets/{set}/relationships/vars",
            Need::OnSite(Action::ManageVariableSets),
            Need::OnSite(Action::ManageVariableSets),
        ),
    ] {
        let one = &format!("{all}/{{variable}}");
        routes.extend([
            Route::get(all, reader, list).taking(FILTERS),
            Route::post(all, writer, create),
            Route::get(one, reader, read),
            Route::patch(one, writer, update),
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

fn resource(context: &Context, variable: &StoredVariable, may_apply: bool) -> Result<Value> {
    let is_shown = !variable.sensitive && (may_apply || !variable.apply_only);
    let value = is_shown.then(|| service::value_of(context, variable)).transpose()?;
    let relationships = match &variable.owner {
        VariableOwner::Workspace(id) => json!({"configurable": link("workspaces", id.as_str())}),
        VariableOwner::Set(id) => json!({"varset": link("varsets", id.as_str())}),
    };
    Ok(json!({
        "type": "vars",
        "id": variable.id,
        "attributes": {
            "key": variable.key,
            "value": value,
            "description": variable.description,
            "category": variable.category,
            "hcl": variable.hcl,
            "sensitive": variable.sensitive,
            "apply-only": variable.apply_only,
        },
        "relationships": relationships,
    }))
}

fn may_apply(principal: &Principal, workspace: Option<&Workspace>) -> bool {
    may(
        principal,
        Action::ReadApplyOnlyVariables,
        workspace.map_or(Resource::Site, Resource::Workspace),
    )
}

#[derive(Default, Deserialize)]
pub struct VariableFilter {
    #[serde(rename = "filter[category]")]
    categories: Option<String>,
}

impl VariableFilter {
    /// By default only the categories that other clients know.
    pub fn resources(
        &self,
        context: &Context,
        variables: &[StoredVariable],
        may_apply: bool,
    ) -> Result<Vec<Value>> {
        let wanted = items(self.categories.as_deref().unwrap_or("terraform,env"));
        let wanted = wanted.map(|name| serde_json::from_value(name.into()));
        let wanted: Vec<Category> = wanted
            .collect::<Result<_, _>>()
            .map_err(|error| bad_query(format!("`filter[category]` has an {error}")))?;
        let shown = variables.iter().filter(|it| wanted.contains(&it.category));
        shown.map(|it| resource(context, it, may_apply)).collect()
    }
}

async fn list(
    context: Context,
    principal: Principal,
    workspace: Option<Extension<Workspace>>,
    client: Client,
    Named(path): Named<VariablePath>,
    Params(filter): Params<VariableFilter>,
) -> Result<Document> {
    let variables = match &path.workspace {
        // OpenTofu, and Terraform before it knew `all-vars`, ask here for the values that `import`
        // and `console` are to use. A CLI has no other use for this route.
        Some(workspace) if client.cli.is_some() => {
            service::list_effective_variables(&context, workspace).await?
        }
        _ => service::list_variables(&context, &path.owner()?).await?,
    };
    filter
        .resources(&context, &variables, may_apply(&principal, workspace.as_deref()))
        .map(jsonapi::all)
}

async fn list_effective(
    context: Context,
    principal: Principal,
    workspace: Workspace,
    Params(filter): Params<VariableFilter>,
) -> Result<Document> {
    let variables = service::list_effective_variables(&context, &workspace.id).await?;
    filter
        .resources(&context, &variables, may_apply(&principal, Some(&workspace)))
        .map(jsonapi::all)
}

async fn read(
    context: Context,
    principal: Principal,
    workspace: Option<Extension<Workspace>>,
    Named(path): Named<VariablePath>,
) -> Result<Document> {
    let variable = service::get_variable(&context, &path.owner()?, path.variable()?).await?;
    resource(&context, &variable, may_apply(&principal, workspace.as_deref())).map(jsonapi::one)
}

async fn update(
    context: Context,
    principal: Principal,
    Named(path): Named<VariablePath>,
    body: Body,
) -> Result<Document> {
    let (owner, changes) = (
        path.owner()?,
        jsonapi::attributes(body, MAX_DOCUMENT_BYTES, &TOLERATED_IN_VARIABLE).await?,
    );
    let saved =
        service::save_variable(&context, &principal, &owner, path.variable.as_ref(), changes)
            .await?;
    resource(&context, &saved, true).map(jsonapi::one)
}

async fn create(
    context: Context,
    principal: Principal,
    path: Named<VariablePath>,
    body: Body,
) -> Result<Created> {
    Ok((StatusCode::CREATED, update(context, principal, path, body).await?))
}

async fn delete(
    context: Context,
    principal: Principal,
    Named(path): Named<VariablePath>,
) -> Result<StatusCode> {
    service::delete_variable(&context, &principal, &path.owner()?, path.variable()?).await?;
    Ok(StatusCode::NO_CONTENT)
}
