//! The API's routes for approval rules, and for approving a plan.

use axum::body::Body;
use axum::http::StatusCode;

use super::documents::rule_resource;
use super::service;
use crate::protocol::RunId;
use crate::server::authz::{Action, Principal};
use crate::server::base::{ApprovalRuleId, Context, MAX_DOCUMENT_BYTES, ProjectId, Result};
use crate::server::features::projects;
use crate::server::http::jsonapi::{self, Created, Document};
use crate::server::http::{NOTHING_TOLERATED, Named, Need, Route, Target};
use crate::server::model::{Place, Workspace};

pub fn routes() -> Vec<Route> {
    let of_workspace = "/workspaces/{workspace}/approval-rules";
    let of_project = "/projects/{project}/approval-rules";
    let on_workspace = |action| Need::On(action, Target::WORKSPACE);
    vec![
        Route::get(of_workspace, on_workspace(Action::ReadWorkspace), list_over_workspace),
        Route::post(of_workspace, on_workspace(Action::UpdateWorkspace), add_to_workspace),
        Route::get(of_project, Need::User, list_on_project),
        Route::post(of_project, Need::OnSite(Action::ManageProjects), add_to_project),
        Route::delete("/approval-rules/{rule}", Need::User, delete),
        Route::post(
            "/runs/{run}/actions/approve",
            Need::On(Action::ReadWorkspace, Target::RUN),
            approve,
        ),
    ]
}

async fn list_over_workspace(context: Context, workspace: Workspace) -> Result<Document> {
    Ok(jsonapi::all(service::rules_over(&context, &workspace).await?.iter().map(rule_resource)))
}

async fn list_on_project(
    context: Context,
    principal: Principal,
    Named(id): Named<ProjectId>,
) -> Result<Document> {
    projects::service::visible_project(&context, &principal, &id).await?;
    let rules = service::rules_on(&context, &Place::Project(id)).await?;
    Ok(jsonapi::all(rules.iter().map(rule_resource)))
}

async fn add_to_workspace(
    context: Context,
    principal: Principal,
    workspace: Workspace,
    body: Body,
) -> Result<Created> {
    add(&context, &principal, Place::Workspace(workspace.id), body).await
}

async fn add_to_project(
    context: Context,
    principal: Principal,
    Named(id): Named<ProjectId>,
    body: Body,
) -> Result<Created> {
    add(&context, &principal, Place::Project(id), body).await
}

async fn add(
    context: &Context,
    principal: &Principal,
    place: Place,
    body: Body,
) -> Result<Created> {
    let new = jsonapi::attributes(body, MAX_DOCUMENT_BYTES, &NOTHING_TOLERATED).await?;
    Ok(jsonapi::created(rule_resource(&service::add_rule(context, principal, place, new).await?)))
}

async fn delete(
    context: Context,
    principal: Principal,
    Named(id): Named<ApprovalRuleId>,
) -> Result<StatusCode> {
    service::delete_rule(&context, &principal, &id).await.map(|()| StatusCode::NO_CONTENT)
}

async fn approve(
    context: Context,
    principal: Principal,
    Named(id): Named<RunId>,
    body: Body,
) -> Result<StatusCode> {
    let comment = jsonapi::remark(body).await?;
    service::approve(&context, &principal, &id, comment.as_deref()).await?;
    Ok(StatusCode::ACCEPTED)
}
