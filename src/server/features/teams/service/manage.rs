//! Creates, changes and deletes teams.

use serde_json::json;

use crate::server::authz::{Action, Principal, Resource, authorize};
use crate::server::base::{
    AuditEntry, Context, Db, Failure, Result, TeamId, check_free, check_name,
};
use crate::server::features::teams::queries;
use crate::server::model::{Rights, Team};

const MAX_TEAMS: usize = 1000;
/// With the limit on a user's teams, this keeps a list's patterns within what SQL can bind.
const MAX_RIGHTS_OF_TEAM: usize = 100;
const MAX_SSO_ID_BYTES: usize = 255;
pub const LOCK: &str = "teams";

/// A transaction in which nobody else changes teams, members or grants.
pub async fn change_teams(context: &Context, principal: &Principal) -> Result<Db> {
    authorize(principal, Action::ManageTeams, Resource::Site)?;
    let mut db = context.store.write().await?;
    db.exclusive(LOCK).await.map(|()| db)
}

/// Reads a team, and keeps it until the transaction ends.
pub async fn hold_team(db: &mut Db, id: &TeamId) -> Result<Team> {
    db.exclusive(LOCK).await?;
    db.team(id).await
}

pub async fn get_team(context: &Context, id: &TeamId) -> Result<Team> {
    context.store.read().team(id).await
}

/// Lists the teams by name.
pub async fn list_teams(context: &Context) -> Result<Vec<Team>> {
    queries::teams(&mut context.store.read()).await
}

/// Changes the team, or creates one if there is no `id`.
pub async fn save_team(
    context: &Context,
    principal: &Principal,
    id: Option<&TeamId>,
    edit: impl FnOnce(&mut Team) -> Result<()>,
) -> Result<Team> {
    let mut db = change_teams(context, principal).await?;
    let (what, mut team) = match id {
        Some(id) => ("team.update", db.team(id).await?),
        None => ("team.create", blank()),
    };
    edit(&mut team)?;
    check(&team, queries::teams(&mut db).await?)?;
    queries::save_team(&mut db, &team).await?;
    let details = json!({
        "name": team.name,
        "sso-team-id": team.sso_team_id,
        "operator": team.operator,
        "manage-modules": team.manages_modules,
        "rights": team.rights,
    });
    db.audit(principal, AuditEntry::new(what, &team.id, details)).await?;
    db.commit().await.map(|()| team)
}

/// Deletes the team, with its grants and its tokens.
pub async fn delete_team(context: &Context, principal: &Principal, id: &TeamId) -> Result<()> {
    let mut db = change_teams(context, principal).await?;
    let team = db.team(id).await?;
    queries::delete_team(&mut db, id).await?;
    db.audit(principal, AuditEntry::new("team.delete", id, json!({"name": team.name}))).await?;
    db.commit().await
}

fn blank() -> Team {
    let (id, rights) = (TeamId::random(), Rights::default());
    Team {
        id,
        name: String::new(),
        sso_team_id: None,
        operator: false,
        manages_modules: false,
        rights,
        stated: Default::default(),
    }
}

fn check(team: &Team, mut others: Vec<Team>) -> Result<()> {
    check_name("a team's `name`", &team.name)?;
    team.rights.check(MAX_RIGHTS_OF_TEAM)?;
    let is_odd = |id: &String| id.len() > MAX_SSO_ID_BYTES || id.contains(char::is_control);
    if team.sso_team_id.as_ref().is_some_and(is_odd) {
        let detail = format!("`sso-team-id` is one line of at most {MAX_SSO_ID_BYTES} bytes");
        return Err(Failure::invalid(detail));
    }
    others.retain(|other| other.id != team.id);
    check_free(&team.name, None, others.iter().map(|other| other.name.as_str()))?;
    if others.len() >= MAX_TEAMS {
        let detail = format!("there are {MAX_TEAMS} teams, which is the limit; delete some");
        return Err(Failure::invalid(detail));
    }
    Ok(())
}
