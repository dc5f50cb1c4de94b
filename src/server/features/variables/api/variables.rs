//! The variables of workspaces and of variable sets.

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::protocol::WorkspaceId;
use crate::server::authz::Caller;
use crate::server::base::{Control, Failure, MAX_DOCUMENT_BYTES, Result};
use crate::server::features::variables::records::{
    StoredVariable, VariableId, VariableOwner, VariableSetId,
};
use crate::server::features::variables::service::effective_variables;
use crate::server::http::jsonapi::{self, Created, Document, link};
use crate::server::http::{
    Asker, Client, Named, Need, Params, Route, Shared, Subject, bad_query, harmless, items,
};
use crate::server::model::{Access, Category, Workspace};

const FILTERS: &[&str] = &["filter[category]"];

pub fn routes() -> Vec<Route> {
    let (may_read, admin) = (Need::Right(Access::Read), Need::Right(Access::Admin));
    let mut routes = vec![
        Route::get("/workspaces/{workspace}/all-vars", may_read, list_effective).taking(FILTERS),
    ];
    for (all, reader, writer) in [
        ("/workspaces/{workspace}/vars", may_read, admin),
        ("/varsets/{set}/relationships/vars", Need::Operator, Need::Operator),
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
struct Place {
    workspace: Option<WorkspaceId>,
    set: Option<VariableSetId>,
    variable: Option<VariableId>,
}

impl Place {
    fn owner(&self) -> Result<VariableOwner> {
        let workspace = self.workspace.clone().map(VariableOwner::Workspace);
        let owner = workspace.or(self.set.clone().map(VariableOwner::Set));
        owner.ok_or_else(|| Failure::not_found("object"))
    }

    fn variable(&self) -> Result<&VariableId> {
        self.variable.as_ref().ok_or_else(|| Failure::not_found("variable"))
    }
}

fn resource(control: &Control, variable: &StoredVariable, may_apply: bool) -> Result<Value> {
    let is_shown = !variable.sensitive && (may_apply || !variable.apply_only);
    let value = is_shown.then(|| control.store.read().value_of(variable)).transpose()?;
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

fn may_apply(caller: &Caller, workspace: Option<&Workspace>) -> bool {
    workspace.map_or(caller.is_operator(), |it| caller.may(Access::Apply, &it.name))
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
        control: &Control,
        variables: &[StoredVariable],
        may_apply: bool,
    ) -> Result<Vec<Value>> {
        let wanted = items(self.categories.as_deref().unwrap_or("terraform,env"));
        let wanted = wanted.map(|name| serde_json::from_value(name.into()));
        let wanted: Vec<Category> = wanted
            .collect::<Result<_, _>>()
            .map_err(|error| bad_query(format!("`filter[category]` has an {error}")))?;
        let shown = variables.iter().filter(|it| wanted.contains(&it.category));
        shown.map(|it| resource(control, it, may_apply)).collect()
    }
}

async fn list(
    State(control): Shared,
    Extension(caller): Asker,
    workspace: Option<Subject>,
    client: Client,
    Named(place): Named<Place>,
    Params(filter): Params<VariableFilter>,
) -> Result<Document> {
    let mut db = control.store.read();
    if let Some(set) = &place.set {
        db.variable_set(set).await?;
    }
    let variables = match &place.workspace {
        // OpenTofu, and Terraform before it knew `all-vars`, ask here for the values that `import`
        // and `console` are to use. A CLI has no other use for this route.
        Some(workspace) if client.cli.is_some() => effective_variables(&mut db, workspace).await?,
        _ => db.variables_of(&place.owner()?).await?,
    };
    filter
        .resources(&control, &variables, may_apply(&caller, workspace.as_deref()))
        .map(jsonapi::all)
}

async fn list_effective(
    State(control): Shared,
    Extension(caller): Asker,
    Extension(workspace): Subject,
    Params(filter): Params<VariableFilter>,
) -> Result<Document> {
    let variables = effective_variables(&mut control.store.read(), &workspace.id).await?;
    filter.resources(&control, &variables, may_apply(&caller, Some(&workspace))).map(jsonapi::all)
}

async fn read(
    State(control): Shared,
    Extension(caller): Asker,
    workspace: Option<Subject>,
    Named(place): Named<Place>,
) -> Result<Document> {
    let variable = control.store.read().variable(&place.owner()?, place.variable()?).await?;
    resource(&control, &variable, may_apply(&caller, workspace.as_deref())).map(jsonapi::one)
}

async fn update(
    State(control): Shared,
    Extension(caller): Asker,
    Named(place): Named<Place>,
    body: Body,
) -> Result<Document> {
    let (owner, changes) =
        (place.owner()?, jsonapi::attributes(body, MAX_DOCUMENT_BYTES, &harmless::VARIABLE).await?);
    let saved = control.save_variable(&caller, &owner, place.variable.as_ref(), changes).await?;
    resource(&control, &saved, true).map(jsonapi::one)
}

async fn create(state: Shared, caller: Asker, place: Named<Place>, body: Body) -> Result<Created> {
    Ok((StatusCode::CREATED, update(state, caller, place, body).await?))
}

async fn delete(
    State(control): Shared,
    Extension(caller): Asker,
    Named(place): Named<Place>,
) -> Result<StatusCode> {
    control.delete_variable(&caller, &place.owner()?, place.variable()?).await?;
    Ok(StatusCode::NO_CONTENT)
}
