//! The API's routes for network rules.

use axum::body::Body;

use super::documents::rules_resource;
use super::service::{self, NetworkChanges};
use crate::server::authz::{Action, Principal};
use crate::server::base::{Context, MAX_DOCUMENT_BYTES, PoolId, ProjectId, Result};
use crate::server::features::{pools, projects};
use crate::server::http::jsonapi::{self, Document, one};
use crate::server::http::{Named, Need, Route, Target, Tolerated};
use crate::server::model::Workspace;

pub fn routes() -> Vec<Route> {
    let pool = "/agent-pools/{pool}/network-rules";
    let project = "/projects/{project}/network-rules";
    let workspace = "/workspaces/{workspace}/network-rules";
    vec![
        Route::get(pool, Need::User, read_pool),
        Route::patch(pool, Need::OnSite(Action::ManagePools), update_pool),
        Route::get(project, Need::User, read_project),
        Route::patch(project, Need::OnSite(Action::ManageProjects), update_project),
        Route::get(workspace, Need::On(Action::ReadWorkspace, Target::WORKSPACE), read_workspace),
        Route::patch(
            workspace,
            Need::On(Action::UpdateWorkspace, Target::WORKSPACE),
            update_workspace,
        ),
    ]
}

async fn changes(body: Body) -> Result<NetworkChanges> {
    jsonapi::attributes(body, MAX_DOCUMENT_BYTES, &Tolerated { any: &["in-force"], only: &[] })
        .await
}

async fn read_pool(context: Context, Named(id): Named<PoolId>) -> Result<Document> {
    Ok(one(rules_resource(&id, pools::service::get_pool(&context, &id).await?.network, None)))
}

async fn update_pool(
    context: Context,
    principal: Principal,
    Named(id): Named<PoolId>,
    body: Body,
) -> Result<Document> {
    let rules = service::change_pool_rules(&context, &principal, &id, changes(body).await?).await?;
    Ok(one(rules_resource(id, rules, None)))
}

async fn read_project(
    context: Context,
    principal: Principal,
    Named(id): Named<ProjectId>,
) -> Result<Document> {
    let project = projects::service::visible_project(&context, &principal, &id).await?;
    Ok(one(rules_resource(id, project.network, None)))
}

async fn update_project(
    context: Context,
    principal: Principal,
    Named(id): Named<ProjectId>,
    body: Body,
) -> Result<Document> {
    let changes = changes(body).await?;
    let rules = service::change_project_rules(&context, &principal, &id, changes).await?;
    Ok(one(rules_resource(id, rules, None)))
}

async fn read_workspace(context: Context, workspace: Workspace) -> Result<Document> {
    let in_force = service::levels_of(&context, &workspace).await?;
    Ok(one(rules_resource(workspace.id, workspace.settings.network, Some(in_force))))
}

async fn update_workspace(
    context: Context,
    principal: Principal,
    workspace: Workspace,
    body: Body,
) -> Result<Document> {
    let changes = changes(body).await?;
    let changed = service::change_workspace_rules(&context, &principal, &workspace.id, changes);
    let changed = changed.await?;
    read_workspace(context, changed).await
}
