//! Finds a workspace by name, without telling a person of one that they may not read.

use super::action::Action;
use super::authorize::{Resource, authorize, may};
use super::principal::Principal;
use crate::server::base::{Context, Failure, Result};
use crate::server::model::Workspace;

/// The name may be in any case. A person needs the right to read it under the name that it has.
pub async fn find_workspace(
    context: &Context,
    principal: &Principal,
    organization: &str,
    name: &str,
) -> Result<Workspace> {
    let found = context.store.read().workspace_in_any_case(organization, name).await;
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
