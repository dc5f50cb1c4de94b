//! Lists workspaces.

use crate::server::authz::{Principal, read_scope};
use crate::server::base::{Context, Listing, Page, Result};
use crate::server::features::workspaces::queries;
use crate::server::features::workspaces::search::WorkspaceSearch;
use crate::server::model::{Run, Workspace};

/// Lists the workspaces that `search` finds and `principal` may read.
pub async fn list_workspaces(
    context: &Context,
    principal: &Principal,
    search: &WorkspaceSearch,
    page: Page,
) -> Result<Listing<Workspace>> {
    let scope = read_scope(principal);
    queries::search_workspaces(&mut context.store.read(), &scope, search, page).await
}

/// Lists the workspaces whose runs may read this one's state, by name.
pub async fn state_consumers(
    context: &Context,
    workspace: &Workspace,
    page: Page,
) -> Result<Listing<Workspace>> {
    queries::state_consumers(&mut context.store.read(), workspace, page).await
}

pub async fn get_current_run(context: &Context, workspace: &Workspace) -> Result<Option<Run>> {
    let Some(id) = workspace.current_run() else { return Ok(None) };
    context.store.read().run(id).await.map(Some)
}
