//! Creates, changes, lists and deletes projects.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::json;

use super::queries;
use crate::server::authz::{Action, Principal, Resource, authorize, read_scope};
use crate::server::base::{
    AuditEntry, Context, Db, Failure, Listing, Page, ProjectId, Result, check_description,
    check_free, check_label, check_tags,
};
use crate::server::features::identities::service::{NewNames, refuse_new_subject};
use crate::server::model::{NetworkSettings, Place, Project};

pub use super::queries::ProjectSearch;

const MAX_PROJECTS: usize = 1000;

/// Changes to a project. A field that is unset keeps its value.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct ProjectChanges {
    pub name: Option<String>,
    pub description: Option<String>,
    /// Renames it even though that changes the cloud identities of its workspaces.
    pub accept_new_subject: bool,
    /// Replaces its tags.
    #[serde(skip)]
    pub tag_bindings: Option<BTreeMap<String, String>>,
    /// Adds to its tags, or binds their keys anew.
    #[serde(skip)]
    pub added_bindings: BTreeMap<String, String>,
}

/// Lists the default project, and those in which `principal` has any right, by name.
pub async fn list_projects(
    context: &Context,
    principal: &Principal,
    search: &ProjectSearch,
    page: Page,
) -> Result<Listing<Project>> {
    let mut known = BTreeSet::from([ProjectId::default()]);
    for grant in &principal.person()?.holdings.grants {
        if let Place::Project(id) = &grant.place {
            known.insert(id.clone());
        }
    }
    let (scope, known) = (read_scope(principal), Vec::from_iter(known));
    queries::search_projects(&mut context.store.read(), &scope, known, search, page).await
}

/// Reads a project, whoever asks. Use it for the project of a workspace that they may read.
pub async fn get_project(context: &Context, id: &ProjectId) -> Result<Project> {
    context.store.read().project(id).await
}

/// Reads a project that `principal` would find in the list.
pub async fn visible_project(
    context: &Context,
    principal: &Principal,
    id: &ProjectId,
) -> Result<Project> {
    let search = ProjectSearch { id: Some(id.clone()), ..ProjectSearch::default() };
    let found = list_projects(context, principal, &search, Page::ALL).await?.items.pop();
    found.ok_or_else(|| Failure::not_found("project"))
}

/// Changes the project, or creates one if there is no `id`.
pub async fn save_project(
    context: &Context,
    principal: &Principal,
    id: Option<&ProjectId>,
    changes: ProjectChanges,
) -> Result<Project> {
    authorize(principal, Action::ManageProjects, Resource::Site)?;
    if let (Some(id), Some(name), false) = (id, &changes.name, changes.accept_new_subject)
        && get_project(context, id).await?.name != *name
    {
        check_project_name(name)?;
        let workspaces = queries::workspaces_in(&mut context.store.read(), id).await?;
        let new = NewNames { project: Some(name), ..NewNames::default() };
        refuse_new_subject(context, &workspaces, new).await?;
    }
    let mut db = change_projects(context).await?;
    let (what, old) = match id {
        Some(id) => ("project.update", db.project(id).await?),
        None => {
            let (name, description, network, tag_bindings) = Default::default();
            (
                "project.create",
                Project { id: ProjectId::random(), name, description, network, tag_bindings },
            )
        }
    };
    let mut tag_bindings = changes.tag_bindings.unwrap_or(old.tag_bindings);
    tag_bindings.extend(changes.added_bindings);
    check_tags("a project", &BTreeSet::new(), &tag_bindings)?;
    let project = Project {
        tag_bindings,
        id: old.id,
        name: changes.name.unwrap_or(old.name),
        description: changes.description.unwrap_or(old.description),
        network: old.network,
    };
    check_project_name(&project.name)?;
    check_description(&project.description)?;
    let mut others = db.all_projects().await?;
    others.retain(|other| other.id != project.id);
    check_free(&project.name, None, others.iter().map(|other| other.name.as_str()))?;
    if others.len() >= MAX_PROJECTS {
        let detail = format!("there are {MAX_PROJECTS} projects, which is the limit; delete some");
        return Err(Failure::invalid(detail));
    }
    queries::save_project(&mut db, &project).await?;
    let mut details = json!({"name": project.name});
    if !project.tag_bindings.is_empty() {
        details["tag-bindings"] = json!(project.tag_bindings);
    }
    db.audit(principal, AuditEntry::new(what, &project.id, details)).await?;
    db.commit().await.map(|()| project)
}

pub async fn change_network_rules(
    context: &Context,
    principal: &Principal,
    id: &ProjectId,
    edit: impl FnOnce(&mut NetworkSettings) -> Result<()>,
) -> Result<NetworkSettings> {
    authorize(principal, Action::ManageProjects, Resource::Site)?;
    let mut db = change_projects(context).await?;
    let mut project = db.project(id).await?;
    edit(&mut project.network)?;
    queries::save_project(&mut db, &project).await?;
    let details = json!({"name": project.name, "network": project.network});
    db.audit(principal, AuditEntry::new("project.update", id, details)).await?;
    db.commit().await.map(|()| project.network)
}

pub async fn delete_project(
    context: &Context,
    principal: &Principal,
    id: &ProjectId,
) -> Result<()> {
    authorize(principal, Action::ManageProjects, Resource::Site)?;
    let mut db = change_projects(context).await?;
    let project = db.project(id).await?;
    if project.is_default() {
        let detail = "the default project stays, for workspaces that name none; it can be renamed";
        return Err(Failure::invalid(detail));
    }
    if let Some(workspace) = queries::workspaces_in(&mut db, id).await?.first() {
        let detail = format!("the workspace {} is in this project; move it first", workspace.name);
        return Err(Failure::invalid(detail));
    }
    queries::delete_project(&mut db, id).await?;
    let entry = AuditEntry::new("project.delete", id, json!({"name": project.name}));
    db.audit(principal, entry).await?;
    db.commit().await
}

async fn change_projects(context: &Context) -> Result<Db> {
    let mut db = context.store.write().await?;
    db.lock_projects().await.map(|()| db)
}

/// The name is a part of an identity's `sub`, where a `:` or a wildcard could pass for another.
fn check_project_name(name: &str) -> Result<()> {
    check_label("a project's `name`", name)?;
    if name.chars().all(|c| c.is_ascii_alphanumeric() || " -_".contains(c)) {
        return Ok(());
    }
    Err(Failure::invalid("a project's `name` has ASCII letters, digits, spaces, `-` or `_`"))
}
