//! Grants a team or a user a right on a project or a workspace.

use serde_json::json;

use super::manage::change_teams;
use crate::server::authz::Principal;
use crate::server::base::{AuditEntry, Context, Db, Failure, GrantId, Listing, Page, Result};
use crate::server::features::teams::queries;
use crate::server::model::{Grant, Holder, Level, Place};

const MAX_GRANTS_OF_HOLDER: usize = 1000;

pub async fn get_grant(context: &Context, id: &GrantId) -> Result<Grant> {
    queries::grant(&mut context.store.read(), id).await
}

/// Lists the grants on `place` to teams, or else those to users.
pub async fn grants_on(
    context: &Context,
    place: &Place,
    to_teams: bool,
    page: Page,
) -> Result<Listing<Grant>> {
    queries::grants_on(&mut context.store.read(), place, to_teams, page).await
}

pub async fn create_grant(
    context: &Context,
    principal: &Principal,
    holder: Holder,
    place: Place,
    level: Level,
    policy_overrides: bool,
) -> Result<Grant> {
    let mut db = change_teams(context, principal).await?;
    let others = queries::grants_of(&mut db, holder.id()).await?;
    if let Some(other) = others.iter().find(|other| other.place == place) {
        let detail = format!("{} already grants a right there; change that one", other.id);
        return Err(Failure::invalid(detail));
    }
    if others.len() >= MAX_GRANTS_OF_HOLDER {
        return Err(Failure::invalid(format!(
            "a team or a user has at most {MAX_GRANTS_OF_HOLDER} grants; grant on a project instead"
        )));
    }
    let grant = Grant { id: GrantId::random(), holder, place, level, policy_overrides };
    record(&mut db, principal, "grant.create", &grant).await?;
    queries::save_grant(&mut db, &grant).await?;
    db.commit().await.map(|()| grant)
}

pub async fn update_grant(
    context: &Context,
    principal: &Principal,
    id: &GrantId,
    level: Level,
    policy_overrides: Option<bool>,
) -> Result<Grant> {
    let mut db = change_teams(context, principal).await?;
    let old = queries::grant(&mut db, id).await?;
    let policy_overrides = policy_overrides.unwrap_or(old.policy_overrides);
    let grant = Grant { level, policy_overrides, ..old };
    record(&mut db, principal, "grant.update", &grant).await?;
    queries::save_grant(&mut db, &grant).await?;
    db.commit().await.map(|()| grant)
}

pub async fn delete_grant(context: &Context, principal: &Principal, id: &GrantId) -> Result<()> {
    let mut db = change_teams(context, principal).await?;
    let grant = queries::grant(&mut db, id).await?;
    record(&mut db, principal, "grant.delete", &grant).await?;
    queries::delete_grant(&mut db, id).await?;
    db.commit().await
}

/// Adds the event to the audit trail. Fails if the grant's holder or its place does not exist.
async fn record(db: &mut Db, principal: &Principal, what: &str, grant: &Grant) -> Result<()> {
    let mut entry = AuditEntry::new(what, &grant.id, json!({"right": grant.level.access()}));
    if grant.policy_overrides {
        entry.details["policy-overrides"] = json!(true);
    }
    match &grant.holder {
        Holder::Team(id) => entry.details["team"] = json!(db.team(id).await?.name),
        Holder::User(id) => {
            let user = queries::user(db, id.as_str()).await?.filter(|user| user.id == *id);
            entry.details["user"] = json!(user.ok_or_else(|| Failure::not_found("user"))?.name);
        }
    }
    match &grant.place {
        Place::Project(id) => entry.details["project"] = json!(db.project(id).await?.name),
        Place::Workspace(id) => entry.workspace = Some(db.workspace(id).await?.name),
    }
    db.audit(principal, entry).await
}
