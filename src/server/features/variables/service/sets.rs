//! Managing variable sets. They reach many workspaces, so only operators do.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::json;

use super::former_secrets::remember_set;
use crate::protocol::WorkspaceId;
use crate::server::authz::Caller;
use crate::server::base::{
    Act, Control, Db, Failure, Result, check_description, check_free, check_label,
};
use crate::server::features::variables::records::{VariableSet, VariableSetId};

const MAX_SETS: usize = 1000;

/// What is unset stays as it is.
#[derive(Default, Deserialize)]
pub struct VariableSetChanges {
    name: Option<String>,
    description: Option<String>,
    global: Option<bool>,
    priority: Option<bool>,
}

impl Control {
    pub async fn edit_variable_sets(&self, caller: &Caller) -> Result<Db> {
        caller.require_operator()?;
        let mut db = self.store.write().await?;
        db.exclusive("variable sets").await.map(|()| db)
    }

    /// Creates one if there is no `id`. `attach` edits the list of its workspaces.
    pub async fn save_variable_set(
        &self,
        caller: &Caller,
        id: Option<&VariableSetId>,
        changes: VariableSetChanges,
        attach: impl FnOnce(&mut BTreeSet<WorkspaceId>),
    ) -> Result<VariableSet> {
        let mut db = self.edit_variable_sets(caller).await?;
        let (what, old) = match id {
            Some(id) => ("varset.update", db.variable_set(id).await?),
            None => ("varset.create", blank()),
        };
        let set = VariableSet {
            id: old.id,
            name: changes.name.unwrap_or(old.name),
            description: changes.description.unwrap_or(old.description),
            global: changes.global.unwrap_or(old.global),
            priority: changes.priority.unwrap_or(old.priority),
        };
        check(&set, db.variable_sets().await?)?;
        db.save_variable_set(&set).await?;
        let before = db.attached_workspaces(&set.id).await?;
        let mut after = before.clone();
        attach(&mut after);
        let detached = before.difference(&after).collect();
        remember_set(&mut db, &set.id, detached, old.global && !set.global).await?;
        for id in before.symmetric_difference(&after) {
            let (workspace, attached) = (db.workspace(id).await?, after.contains(id));
            db.set_attached(&set.id, id, attached).await?;
            let what = if attached { "varset.attach" } else { "varset.detach" };
            let act = Act::new(what, &set.id, json!({"name": set.name}));
            db.audit(caller, act.in_workspace(&workspace.name)).await?;
        }
        let details = json!({"name": set.name, "global": set.global, "priority": set.priority});
        db.audit(caller, Act::new(what, &set.id, details)).await?;
        db.commit().await.map(|()| set)
    }

    pub async fn delete_variable_set(&self, caller: &Caller, id: &VariableSetId) -> Result<()> {
        let mut db = self.edit_variable_sets(caller).await?;
        let set = db.variable_set(id).await?;
        let attached = db.attached_workspaces(id).await?;
        remember_set(&mut db, id, attached.iter().collect(), set.global).await?;
        db.delete_variable_set(id).await?;
        db.audit(caller, Act::new("varset.delete", id, json!({"name": set.name}))).await?;
        db.commit().await
    }
}

fn blank() -> VariableSet {
    let (name, description) = Default::default();
    VariableSet { id: VariableSetId::random(), name, description, global: false, priority: false }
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
