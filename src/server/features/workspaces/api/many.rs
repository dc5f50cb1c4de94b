//! Routes that concern several workspaces: the organization's tags, and moves into a project.
//! A change is made to one workspace after another, and stops at the first refusal.

use std::collections::{BTreeMap, BTreeSet};

use axum::body::Body;
use axum::http::StatusCode;
use serde::Deserialize;

use super::tags::Tag;
use crate::protocol::WorkspaceId;
use crate::server::authz::{Action, Principal};
use crate::server::base::{Context, Failure, Page, ProjectId, Result};
use crate::server::features::workspaces::documents::counted_tag_resource;
use crate::server::features::workspaces::service::{self, Relocation};
use crate::server::http::bindings::tag_name;
use crate::server::http::jsonapi::{self, Document, Identifier, Paging};
use crate::server::http::{NOTHING_TOLERATED, Named, Need, Params, Route};
use crate::server::model::{Workspace, WorkspaceSettings};

pub fn routes() -> Vec<Route> {
    let (tags, operator) = ("/organizations/{org}/tags", Need::OnSite(Action::ManageProjects));
    vec![
        Route::get(tags, Need::User, list_tags).taking(&["filter[exclude][taggable][id]", "q"]),
        Route::delete(tags, operator, delete_tags),
        Route::post("/tags/{tag}/relationships/workspaces", Need::User, add_tag),
        Route::post("/projects/{project}/relationships/workspaces", operator, move_into_project),
    ]
}

#[derive(Deserialize)]
struct Search {
    #[serde(default)]
    q: String,
    #[serde(rename = "filter[exclude][taggable][id]")]
    not_on: Option<WorkspaceId>,
}

async fn readable(context: &Context, principal: &Principal) -> Result<Vec<Workspace>> {
    Ok(service::list_workspaces(context, principal, &Default::default(), Page::ALL).await?.items)
}

async fn named_workspaces(body: Body) -> Result<impl Iterator<Item = WorkspaceId>> {
    let named: Vec<Identifier<WorkspaceId>> = jsonapi::data(body, &NOTHING_TOLERATED).await?;
    Ok(named.into_iter().map(|workspace| workspace.id))
}

async fn list_tags(
    context: Context,
    principal: Principal,
    Params(paging): Params<Paging>,
    Params(search): Params<Search>,
) -> Result<Document> {
    let (mut counts, mut excluded) = (BTreeMap::new(), BTreeSet::new());
    for Workspace { id, settings, .. } in readable(&context, &principal).await? {
        if search.not_on == Some(id) {
            excluded = settings.tags;
        } else {
            settings.tags.into_iter().for_each(|tag| *counts.entry(tag).or_insert(0) += 1);
        }
    }
    let part = search.q.to_lowercase();
    counts.retain(|tag, _| !excluded.contains(tag) && tag.to_lowercase().contains(&part));
    Ok(paging.document(paging.select(counts.into_iter().collect()), counted_tag_resource))
}

async fn delete_tags(context: Context, principal: Principal, body: Body) -> Result<StatusCode> {
    let named: Vec<Tag> = jsonapi::data(body, &NOTHING_TOLERATED).await?;
    let names = BTreeSet::from_iter(named.into_iter().map(Tag::name));
    for workspace in readable(&context, &principal).await? {
        if !workspace.settings.tags.is_disjoint(&names) {
            let edit = |settings: &mut WorkspaceSettings| {
                settings.tags.retain(|tag| !names.contains(tag));
                Ok(())
            };
            service::update_workspace(&context, &principal, &workspace.id, edit).await?;
        }
    }
    Ok(StatusCode::NO_CONTENT)
}

async fn add_tag(
    context: Context,
    principal: Principal,
    Named(id): Named<String>,
    body: Body,
) -> Result<StatusCode> {
    let name = tag_name(&id).ok_or_else(|| Failure::not_found("tag"))?;
    for workspace in named_workspaces(body).await? {
        let edit = |settings: &mut WorkspaceSettings| {
            settings.tags.insert(name.clone());
            Ok(())
        };
        service::update_workspace(&context, &principal, &workspace, edit).await?;
    }
    Ok(StatusCode::NO_CONTENT)
}

async fn move_into_project(
    context: Context,
    principal: Principal,
    Named(project): Named<ProjectId>,
    body: Body,
) -> Result<StatusCode> {
    for workspace in named_workspaces(body).await? {
        let to = Relocation { project: Some(project.clone()), ..Relocation::default() };
        service::relocate_workspace(&context, &principal, &workspace, to, |_| Ok(())).await?;
    }
    Ok(StatusCode::NO_CONTENT)
}
