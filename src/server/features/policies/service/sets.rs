//! Creates, changes and deletes policy sets. Only operators may, since a set binds a workspace's admins.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use crate::server::authz::{Action, Principal, Resource, authorize};
use crate::server::base::{
    AuditEntry, Context, Db, Failure, Result, check_description, check_free, check_label,
};
use crate::server::features::policies::queries;
use crate::server::features::policies::records::{Places, PolicySet, PolicySetId};
use crate::server::model::Workspace;

const MAX_SETS: usize = 1000;

/// Changes to a set. A field that is unset keeps its value.
#[derive(Default, Deserialize)]
pub struct SetChanges {
    name: Option<String>,
    description: Option<String>,
    global: Option<bool>,
    pub overridable: Option<bool>,
}

/// Begins a transaction beside which no other changes a set.
pub(super) async fn lock_sets(context: &Context) -> Result<Db> {
    let mut db = context.store.write().await?;
    db.exclusive("policy sets").await.map(|()| db)
}

pub(super) async fn edit_sets(context: &Context, principal: &Principal) -> Result<Db> {
    authorize(principal, Action::ManagePolicies, Resource::Site)?;
    lock_sets(context).await
}

pub async fn get_set(context: &Context, id: &PolicySetId) -> Result<PolicySet> {
    queries::set(&mut context.store.read(), id).await
}

pub async fn list_sets(context: &Context) -> Result<Vec<PolicySet>> {
    queries::sets(&mut context.store.read()).await
}

pub async fn sets_of_workspace(context: &Context, workspace: &Workspace) -> Result<Vec<PolicySet>> {
    queries::sets_over(&mut context.store.read(), workspace).await
}

pub async fn places_of(context: &Context, id: &PolicySetId) -> Result<Places> {
    queries::places(&mut context.store.read(), id).await
}

/// Changes the set, or creates one if there is no `id`. `place` edits where it applies.
pub async fn save_set(
    context: &Context,
    principal: &Principal,
    id: Option<&PolicySetId>,
    changes: SetChanges,
    place: impl FnOnce(&mut Places),
) -> Result<PolicySet> {
    let mut db = edit_sets(context, principal).await?;
    let (what, old) = match id {
        Some(id) => ("policy-set.update", queries::set(&mut db, id).await?),
        None => ("policy-set.create", blank()),
    };
    let set = PolicySet {
        name: changes.name.unwrap_or(old.name),
        description: changes.description.unwrap_or(old.description),
        global: changes.global.unwrap_or(old.global),
        overridable: changes.overridable.unwrap_or(old.overridable),
        ..old
    };
    check(&set, queries::sets(&mut db).await?)?;
    queries::save_set(&mut db, &set).await?;
    let details = json!({"name": set.name, "global": set.global, "overridable": set.overridable});
    db.audit(principal, AuditEntry::new(what, &set.id, details)).await?;

    let before = queries::places(&mut db, &set.id).await?;
    let mut after = before.clone();
    place(&mut after);
    for place @ (relation, id) in before.symmetric_difference(&after) {
        let is_named = after.contains(place);
        let what = if is_named { "policy-set.attach" } else { "policy-set.detach" };
        let details = json!({"name": set.name, "as-exclusion": relation.excludes()});
        let mut entry = AuditEntry::new(what, &set.id, details);
        let unknown = |_| Failure::not_found("project or workspace");
        if relation.is_to_project() {
            entry.details["project"] = json!(db.project(&id.parse().map_err(unknown)?).await?.name);
        } else {
            entry.workspace = Some(db.workspace(&id.parse().map_err(unknown)?).await?.name);
        }
        queries::set_place(&mut db, &set.id, place, is_named).await?;
        db.audit(principal, entry).await?;
    }
    db.commit().await.map(|()| set)
}

pub async fn delete_set(context: &Context, principal: &Principal, id: &PolicySetId) -> Result<()> {
    let mut db = edit_sets(context, principal).await?;
    let details = json!({"name": queries::set(&mut db, id).await?.name});
    queries::delete_set(&mut db, id).await?;
    db.audit(principal, AuditEntry::new("policy-set.delete", id, details)).await?;
    db.commit().await
}

fn blank() -> PolicySet {
    PolicySet {
        id: PolicySetId::random(),
        name: String::new(),
        description: String::new(),
        global: false,
        overridable: true,
        created_at: Timestamp::now(),
        current: None,
    }
}

fn check(set: &PolicySet, mut others: Vec<PolicySet>) -> Result<()> {
    check_label("a policy set's `name`", &set.name)?;
    check_description(&set.description)?;
    let old = others.extract_if(.., |other| other.id == set.id).next().map(|old| old.name);
    check_free(&set.name, old.as_deref(), others.iter().map(|other| other.name.as_str()))?;
    if others.len() >= MAX_SETS {
        let detail = format!("there are {MAX_SETS} policy sets, which is the limit; delete some");
        return Err(Failure::invalid(detail));
    }
    Ok(())
}
