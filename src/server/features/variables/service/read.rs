//! Reads variables and variable sets.

use std::collections::BTreeSet;

use super::precedence::effective_variables;
use crate::protocol::{Secret, WorkspaceId};
use crate::server::authz::{Principal, read_scope};
use crate::server::base::{Context, Failure, Filter, Listing, Page, ProjectId, Result};
use crate::server::features::variables::queries;
use crate::server::features::variables::records::{
    StoredVariable, VariableId, VariableOwner, VariableSet, VariableSetId,
};
use crate::server::model::Workspace;

pub async fn list_variables(
    context: &Context,
    owner: &VariableOwner,
) -> Result<Vec<StoredVariable>> {
    let mut db = context.store.read();
    if let VariableOwner::Set(set) = owner {
        queries::variable_set(&mut db, set).await?;
    }
    queries::variables_of(&mut db, owner).await
}

pub fn value_of(context: &Context, variable: &StoredVariable) -> Result<Secret> {
    queries::value_of(&context.store.read(), variable)
}

/// Lists the variables of the workspace and of its sets that no other overrules.
pub async fn list_effective_variables(
    context: &Context,
    workspace: &WorkspaceId,
) -> Result<Vec<StoredVariable>> {
    effective_variables(&mut context.store.read(), workspace).await
}

pub async fn get_variable(
    context: &Context,
    owner: &VariableOwner,
    id: &VariableId,
) -> Result<StoredVariable> {
    queries::variable(&mut context.store.read(), owner, id).await
}

/// The workspaces whose variables `principal` may read, by name.
pub async fn readable_workspaces(
    context: &Context,
    principal: &Principal,
    organization: &str,
) -> Result<Vec<Workspace>> {
    let (mut db, mut filter) = (context.store.read(), Filter::default());
    db.require_organization(organization).await?;
    read_scope(principal).restrict(&mut filter, "id");
    db.workspaces_where(&filter).await
}

pub async fn workspace_of_variable(context: &Context, id: &VariableId) -> Result<WorkspaceId> {
    match queries::any_variable(&mut context.store.read(), id).await?.map(|found| found.owner) {
        Some(VariableOwner::Workspace(workspace)) => Ok(workspace),
        _ => Err(Failure::not_found("variable")),
    }
}

pub async fn get_set(context: &Context, id: &VariableSetId) -> Result<VariableSet> {
    queries::variable_set(&mut context.store.read(), id).await
}

pub async fn list_sets(context: &Context, page: Page) -> Result<Listing<VariableSet>> {
    queries::variable_sets(&mut context.store.read(), page).await
}

pub async fn sets_of_workspace(
    context: &Context,
    workspace: &WorkspaceId,
) -> Result<Vec<VariableSet>> {
    queries::variable_sets_of(&mut context.store.read(), workspace).await
}

/// The sets that every workspace of the project gets.
pub async fn sets_of_project(context: &Context, project: &ProjectId) -> Result<Vec<VariableSet>> {
    let mut db = context.store.read();
    db.project(project).await?;
    let attached = queries::sets_of_project(&mut db, project).await?;
    let mut sets = queries::variable_sets(&mut db, Page::ALL).await?.items;
    sets.retain(|set| set.global || attached.contains(&set.id));
    Ok(sets)
}

pub async fn workspaces_of_set(
    context: &Context,
    set: &VariableSetId,
) -> Result<BTreeSet<WorkspaceId>> {
    queries::attached_workspaces(&mut context.store.read(), set).await
}

pub async fn projects_of_set(
    context: &Context,
    set: &VariableSetId,
) -> Result<BTreeSet<ProjectId>> {
    queries::attached_projects(&mut context.store.read(), set).await
}
