//! A workspace's tags: plain names, and bindings of a key to a value.

use axum::body::Body;
use axum::http::{Method, StatusCode};
use serde::Deserialize;

use crate::server::authz::{Action, Principal};
use crate::server::base::{Context, Result};
use crate::server::features::projects;
use crate::server::features::workspaces::documents::{effective_binding_resources, tag_resource};
use crate::server::features::workspaces::service;
use crate::server::http::bindings::{Binding, own_bindings, tag_name};
use crate::server::http::jsonapi::{self, Document};
use crate::server::http::{NOTHING_TOLERATED, Need, Params, Route, Target};
use crate::server::model::{Workspace, WorkspaceSettings};

pub fn routes() -> Vec<Route> {
    let reader = Need::On(Action::ReadWorkspace, Target::WORKSPACE);
    let admin = Need::On(Action::UpdateWorkspace, Target::WORKSPACE);
    let tags = "/workspaces/{workspace}/relationships/tags";
    let show_bindings = async |workspace: Workspace| bindings(&workspace);
    vec![
        Route::get(tags, reader, list).taking(&["name", "q"]),
        Route::post(tags, admin, add_or_remove),
        Route::delete(tags, admin, add_or_remove),
        Route::get("/workspaces/{workspace}/tag-bindings", reader, show_bindings),
        Route::get("/workspaces/{workspace}/effective-tag-bindings", reader, effective),
        Route::patch("/workspaces/{workspace}/tag-bindings", admin, bind),
    ]
}

#[derive(Deserialize)]
pub struct Tag {
    id: Option<String>,
    attributes: Option<TagAttributes>,
}

#[derive(Deserialize)]
struct TagAttributes {
    name: Option<String>,
}

impl Tag {
    /// The tag's name, from its attributes or its id. Without either it is empty, and so refused.
    pub fn name(self) -> String {
        let spelled = || tag_name(&self.id?);
        self.attributes.and_then(|attributes| attributes.name).or_else(spelled).unwrap_or_default()
    }
}

#[derive(Deserialize)]
struct Search {
    #[serde(default, alias = "q")]
    name: String,
}

async fn list(workspace: Workspace, Params(search): Params<Search>) -> Document {
    let is_wanted = |name: &&String| name.to_lowercase().contains(&search.name.to_lowercase());
    jsonapi::all(workspace.settings.tags.iter().filter(is_wanted).map(|name| tag_resource(name)))
}

async fn add_or_remove(
    context: Context,
    principal: Principal,
    workspace: Workspace,
    method: Method,
    body: Body,
) -> Result<StatusCode> {
    let names =
        jsonapi::data::<Vec<Tag>>(body, &NOTHING_TOLERATED).await?.into_iter().map(Tag::name);
    let edit = |settings: &mut WorkspaceSettings| {
        jsonapi::relate(&mut settings.tags, &method, names);
        Ok(())
    };
    service::update_workspace(&context, &principal, &workspace.id, edit).await?;
    Ok(StatusCode::NO_CONTENT)
}

fn bindings(workspace: &Workspace) -> Document {
    jsonapi::all(own_bindings(&workspace.settings.tag_bindings))
}

async fn effective(context: Context, workspace: Workspace) -> Result<Document> {
    let project = projects::service::get_project(&context, &workspace.project).await?;
    Ok(jsonapi::all(effective_binding_resources(&workspace, &project)))
}

async fn bind(
    context: Context,
    principal: Principal,
    workspace: Workspace,
    body: Body,
) -> Result<Document> {
    let new: Vec<Binding> = jsonapi::data(body, &NOTHING_TOLERATED).await?;
    let edit = |settings: &mut WorkspaceSettings| {
        settings.tag_bindings.extend(new.into_iter().map(Binding::pair));
        Ok(())
    };
    Ok(bindings(&service::update_workspace(&context, &principal, &workspace.id, edit).await?))
}
