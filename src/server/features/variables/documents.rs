//! Variables and variable sets, as the API shows them.

use serde::Serialize;

use super::records::{StoredVariable, VariableOwner, VariableSet};
use super::service;
use crate::protocol::Secret;
use crate::server::base::{Context, Result};
use crate::server::http::jsonapi::Resource;
use crate::server::http::organization_name;
use crate::server::model::Category;

/// The categories that other clients know. A list has only these, unless it asks for more.
pub const STANDARD_CATEGORIES: [Category; 2] = [Category::Terraform, Category::Env];

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct VariableAttributes {
    key: String,
    value: Option<Secret>,
    description: String,
    category: Category,
    hcl: bool,
    sensitive: bool,
    apply_only: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    missing: bool,
}

/// A sensitive value is never shown, and an apply-only value only to a caller who `may_apply`.
pub fn variable_resource(
    context: &Context,
    variable: &StoredVariable,
    may_apply: bool,
) -> Result<Resource<VariableAttributes>> {
    let is_shown = !variable.sensitive && (may_apply || !variable.apply_only);
    let attributes = VariableAttributes {
        key: variable.key.clone(),
        value: is_shown.then(|| service::value_of(context, variable)).transpose()?,
        description: variable.description.clone(),
        category: variable.category,
        hcl: variable.hcl,
        sensitive: variable.sensitive,
        apply_only: variable.apply_only,
        missing: variable.is_missing,
    };
    let resource = Resource::new("vars", &variable.id, attributes);
    Ok(match &variable.owner {
        VariableOwner::Workspace(id) => resource.link("configurable", "workspaces", id),
        VariableOwner::Set(id) => resource.link("varset", "varsets", id),
    })
}

/// Those of `variables` that are in one of `categories`.
pub fn variable_resources(
    context: &Context,
    variables: &[StoredVariable],
    categories: &[Category],
    may_apply: bool,
) -> Result<Vec<Resource<VariableAttributes>>> {
    let shown = variables.iter().filter(|variable| categories.contains(&variable.category));
    shown.map(|variable| variable_resource(context, variable, may_apply)).collect()
}

#[derive(Clone, Serialize)]
pub struct SetAttributes {
    name: String,
    description: String,
    global: bool,
    priority: bool,
}

pub fn set_resource(set: &VariableSet) -> Resource<SetAttributes> {
    let attributes = SetAttributes {
        name: set.name.clone(),
        description: set.description.clone(),
        global: set.global,
        priority: set.priority,
    };
    let resource = Resource::new("varsets", &set.id, attributes).in_organization();
    match &set.parent {
        Some(project) => resource.link("parent", "projects", project),
        None => resource.link("parent", "organizations", organization_name()),
    }
}

/// A set with the workspaces and projects that it is attached to, which only an operator may see.
pub async fn set_with_workspaces(
    context: &Context,
    set: &VariableSet,
) -> Result<Resource<SetAttributes>> {
    let attached = service::workspaces_of_set(context, &set.id).await?;
    let projects = service::projects_of_set(context, &set.id).await?;
    let resource = set_resource(set).link_many("workspaces", "workspaces", attached);
    Ok(resource.link_many("projects", "projects", projects))
}
