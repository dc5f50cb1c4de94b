//! Who may manage the webhooks of a workspace, a project or the site, and under which lock.

use crate::server::authz::{Action, Principal, Resource, authorize};
use crate::server::base::{Context, Db, Result};
use crate::server::change::Change;
use crate::server::features::webhooks::queries;
use crate::server::features::webhooks::records::Source;
use crate::server::model::Workspace;

/// Returns the source's workspace, if it is one. The others need an operator.
pub async fn admit(
    context: &Context,
    principal: &Principal,
    source: &Source,
) -> Result<Option<Workspace>> {
    let Some(id) = &source.workspace else {
        authorize(principal, Action::ManageWebhooks, Resource::Site)?;
        if let Some(project) = &source.project {
            context.store.read().project(project).await?;
        }
        return Ok(None);
    };
    let workspace = context.store.read().workspace(id).await?;
    authorize(principal, Action::ManageWebhooks, &workspace).map(|()| Some(workspace))
}

/// A transaction in which nobody else changes the source's webhooks, or adds a message for them.
pub async fn edit_webhooks(context: &Context, source: &Source) -> Result<Db> {
    if let Some(workspace) = &source.workspace {
        return Ok(Change::begin(context, workspace).await?.db);
    }
    let mut db = context.store.write().await?;
    queries::lock_shared_webhooks(&mut db).await.map(|()| db)
}
