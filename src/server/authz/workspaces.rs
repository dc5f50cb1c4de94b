//! Finds a workspace by name, without telling a person of one that they may not read.

use super::action::Action;
use super::authorize::{Resource, authorize, may};
use super::principal::Principal;
use crate::server::base::{Context, Failure, FailureKind, Result};
use crate::server::model::{Place, Workspace};

/// The name may be in any case. A person needs the right to read it under the name that it has.
pub async fn find_workspace(
    context: &Context,
    principal: &Principal,
    organization: &str,
    name: &str,
) -> Result<Workspace> {
    let found = context.store.read().workspace_in_any_case(organization, name).await;
    // An early release let two names differ only in case. The old name of one must not lead to the other.
    let is_of_another = match &found {
        Ok(Some(found)) if found.name != name => context
            .store
            .read()
            .workspace_once_named(name)
            .await?
            .is_some_and(|it| it.id != found.id),
        _ => false,
    };
    if is_of_another || matches!(found, Ok(None)) {
        return Err(absence(context, principal, organization, name).await?);
    }
    let found = found.and_then(|found| found.ok_or_else(|| Failure::not_found("workspace")));
    if principal.person().is_ok()
        && !found.as_ref().is_ok_and(|found| may(principal, Action::ReadWorkspace, found))
    {
        // Whether a name is in use is not for someone without a right to it to find out.
        authorize(principal, Action::ReadWorkspace, Resource::WorkspaceName(name))?;
        authorize(principal, Action::ReadWorkspace, found.as_ref().map_err(Failure::clone)?)?;
    }
    found
}

/// Like [`find_workspace`], but a former name leads to the workspace, so that old links keep working.
pub async fn find_linked_workspace(
    context: &Context,
    principal: &Principal,
    organization: &str,
    name: &str,
) -> Result<Workspace> {
    match find_workspace(context, principal, organization, name).await {
        Err(failure) if failure.kind == FailureKind::Invalid => {
            let renamed = context.store.read().workspace_once_named(name).await?;
            renamed.filter(|it| may(principal, Action::ReadWorkspace, it)).ok_or(failure)
        }
        found => found,
    }
}

/// The answer for a name that no workspace has. A CLI takes 404 as leave to create an empty one.
async fn absence(
    context: &Context,
    principal: &Principal,
    organization: &str,
    name: &str,
) -> Result<Failure> {
    let Ok(person) = principal.person() else { return Ok(Failure::not_found("workspace")) };
    let on_name = authorize(principal, Action::ReadWorkspace, Resource::WorkspaceName(name));
    let mut db = context.store.read();
    db.require_organization(organization).await?;
    if let Some(renamed) = db.workspace_once_named(name).await? {
        if !may(principal, Action::ReadWorkspace, &renamed) {
            on_name?;
        }
        return Ok(Failure::invalid(format!(
            "the workspace {name} was renamed to {}; write that name in the `cloud` block or the \
             command, and run `init` again",
            renamed.name
        )));
    }
    let may_create = person.holdings.grants.iter().any(|grant| match &grant.place {
        Place::Project(id) => {
            may(principal, Action::CreateWorkspace, Resource::NewWorkspace(name, id))
        }
        Place::Workspace(_) => false,
    });
    if !may_create {
        on_name?;
    }
    Ok(Failure::not_found("workspace"))
}
