//! Creates, changes and deletes variable sets. Only operators may, since a set reaches many workspaces.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::json;

use super::former_secrets::remember_set;
use crate::protocol::WorkspaceId;
use crate::server::authz::{Action, Principal, Resource, authorize};
use crate::server::base::{
    AuditEntry, Context, Db, Failure, Page, ProjectId, Result, check_description, check_free,
    check_label,
};
use crate::server::features::variables::queries;
use crate::server::features::variables::records::{VariableSet, VariableSetId};

const MAX_SETS: usize = 1000;
const LOCK: &str = "variable sets";

/// Changes to a set. A field that is unset keeps its value.
#[derive(Default, Deserialize)]
pub struct VariableSetChanges {
    name: Option<String>,
    description: Option<String>,
    global: Option<bool>,
    priority: Option<bool>,
    /// Only a new set can be given one.
    #[serde(skip)]
    pub parent: Option<ProjectId>,
}

pub async fn edit_variable_sets(context: &Context, principal: &Principal) -> Result<Db> {
    authorize(principal, Action::ManageVariableSets, Resource::Site)?;
    let mut db = context.store.write().await?;
    db.exclusive(LOCK).await.map(|()| db)
}

/// Changes the set, or creates one if there is no `id`. `attach` edits the list of its workspaces.
pub async fn save_variable_set(
    context: &Context,
    principal: &Principal,
    id: Option<&VariableSetId>,
    changes: VariableSetChanges,
    attach: impl FnOnce(&mut BTreeSet<WorkspaceId>),
) -> Result<VariableSet> {
    save_set_and_scope(context, principal, id, changes, |workspaces, _| attach(workspaces)).await
}

/// Like [`save_variable_set`], but `attach` edits the list of the set's projects too.
pub async fn save_set_and_scope(
    context: &Context,
    principal: &Principal,
    id: Option<&VariableSetId>,
    changes: VariableSetChanges,
    attach: impl FnOnce(&mut BTreeSet<WorkspaceId>, &mut BTreeSet<ProjectId>),
) -> Result<VariableSet> {
    let mut db = edit_variable_sets(context, principal).await?;
    let (what, old) = match id {
        Some(id) => ("varset.update", queries::variable_set(&mut db, id).await?),
        None => ("varset.create", blank()),
    };
    if id.is_some() && changes.parent.is_some() && changes.parent != old.parent {
        return Err(Failure::invalid("a set's `parent` cannot change; create another set"));
    }
    if let Some(project) = changes.parent.as_ref().filter(|_| id.is_none()) {
        db.named_project(project).await?;
    }
    let set = VariableSet {
        parent: old.parent.or(changes.parent),
        id: old.id,
        name: changes.name.unwrap_or(old.name),
        description: changes.description.unwrap_or(old.description),
        global: changes.global.unwrap_or(old.global),
        priority: changes.priority.unwrap_or(old.priority),
    };
    check(&set, queries::variable_sets(&mut db, Page::ALL).await?.items)?;
    queries::save_variable_set(&mut db, &set).await?;
    let before = queries::attached_workspaces(&mut db, &set.id).await?;
    let mut after = before.clone();
    let old_projects = queries::attached_projects(&mut db, &set.id).await?;
    let mut projects = old_projects.clone();
    attach(&mut after, &mut projects);
    if let Some(parent) = &set.parent {
        let inside = queries::workspaces_in(&mut db, parent).await?;
        if set.global
            || projects.iter().any(|it| it != parent)
            || !(&after - &before).is_subset(&inside)
        {
            return Err(Failure::invalid(
                "a set whose `parent` is a project serves only that project and its workspaces",
            ));
        }
    }
    let mut detached = &before - &after;
    for id in &old_projects ^ &projects {
        let (project, attached) = (db.project(&id).await?, projects.contains(&id));
        queries::set_attached_to_project(&mut db, &set.id, &id, attached).await?;
        if !attached {
            detached.extend(queries::workspaces_in(&mut db, &id).await?);
        }
        let what = if attached { "varset.attach" } else { "varset.detach" };
        let details = json!({"name": set.name, "project": project.name});
        db.audit(principal, AuditEntry::new(what, &set.id, details)).await?;
    }
    remember_set(&mut db, &set.id, detached.iter().collect(), old.global && !set.global).await?;
    for id in before.symmetric_difference(&after) {
        let (workspace, attached) = (db.workspace(id).await?, after.contains(id));
        queries::set_attached(&mut db, &set.id, id, attached).await?;
        let what = if attached { "varset.attach" } else { "varset.detach" };
        let act = AuditEntry::new(what, &set.id, json!({"name": set.name}));
        db.audit(principal, act.in_workspace(&workspace.name)).await?;
    }
    let details = json!({"name": set.name, "global": set.global, "priority": set.priority});
    db.audit(principal, AuditEntry::new(what, &set.id, details)).await?;
    db.commit().await.map(|()| set)
}

pub async fn delete_variable_set(
    context: &Context,
    principal: &Principal,
    id: &VariableSetId,
) -> Result<()> {
    let mut db = edit_variable_sets(context, principal).await?;
    let set = queries::variable_set(&mut db, id).await?;
    let mut attached = queries::attached_workspaces(&mut db, id).await?;
    for project in queries::attached_projects(&mut db, id).await? {
        attached.extend(queries::workspaces_in(&mut db, &project).await?);
    }
    remember_set(&mut db, id, attached.iter().collect(), set.global).await?;
    queries::delete_variable_set(&mut db, id).await?;
    db.audit(principal, AuditEntry::new("varset.delete", id, json!({"name": set.name}))).await?;
    db.commit().await
}

/// Remembers the secrets of a project's sets for a workspace that leaves it, since its state may
/// still hold them.
pub async fn leave_project_sets(
    db: &mut Db,
    workspace: &WorkspaceId,
    project: &ProjectId,
) -> Result<()> {
    db.exclusive(LOCK).await?;
    for set in queries::sets_of_project(db, project).await? {
        remember_set(db, &set, vec![workspace], false).await?;
    }
    Ok(())
}

fn blank() -> VariableSet {
    let (name, description, global, priority, parent) = Default::default();
    VariableSet { id: VariableSetId::random(), name, description, global, priority, parent }
}

fn check(set: &VariableSet, mut others: Vec<VariableSet>) -> Result<()> {
    check_label("a variable set's `name`", &set.name)?;
    check_description(&set.description)?;
    let old = others.extract_if(.., |other| other.id == set.id).next().map(|old| old.name);
    check_free(&set.name, old.as_deref(), others.iter().map(|other| other.name.as_str()))?;
    if others.len() >= MAX_SETS {
        let detail = format!("there are {MAX_SETS} variable sets, which is the limit; delete some");
        return Err(Failure::invalid(detail));
    }
    Ok(())
}
