//! Adds users to a team, and removes them.

use std::collections::BTreeSet;

use serde_json::json;

use super::manage::{LOCK, change_teams};
use crate::server::authz::Principal;
use crate::server::base::{AuditEntry, Context, Db, Failure, Result, TeamId, UserId};
use crate::server::features::teams::queries;
use crate::server::features::teams::records::{Member, MemberSource};
use crate::server::model::User;

const MAX_TEAMS_OF_USER: usize = 100;
const MAX_USERS_OF_REQUEST: usize = 1000;

/// Lists the team's members by name.
pub async fn members_of(context: &Context, team: &TeamId) -> Result<Vec<Member>> {
    queries::members(&mut context.store.read(), team).await
}

/// Each of `users` is an id or a name. Either all are added, or none.
pub async fn add_members(
    context: &Context,
    principal: &Principal,
    team: &TeamId,
    users: &[String],
    source: MemberSource,
) -> Result<()> {
    let mut db = change_teams(context, principal).await?;
    let team = db.team(team).await?;
    for user in named_users(&mut db, users).await? {
        queries::add_member(&mut db, &team.id, &user.id, source).await?;
        if queries::count_teams_of(&mut db, &user.id).await? > MAX_TEAMS_OF_USER {
            return Err(Failure::invalid(format!(
                "{} is in {MAX_TEAMS_OF_USER} teams, which is the limit; remove them from some",
                user.name
            )));
        }
        let details = json!({"name": team.name, "user": user.name, "source": source});
        db.audit(principal, AuditEntry::new("team.add-member", &team.id, details)).await?;
    }
    db.commit().await
}

/// Each of `users` is an id or a name. Either all are removed, or none.
pub async fn remove_members(
    context: &Context,
    principal: &Principal,
    team: &TeamId,
    users: &[String],
) -> Result<()> {
    let mut db = change_teams(context, principal).await?;
    let team = db.team(team).await?;
    for user in named_users(&mut db, users).await? {
        if queries::remove_member(&mut db, &team.id, &user.id).await? {
            let details = json!({"name": team.name, "user": user.name});
            db.audit(principal, AuditEntry::new("team.remove-member", &team.id, details)).await?;
        }
    }
    db.commit().await
}

/// Puts the user into the teams that stand for `groups`, and out of those that an earlier group put
/// them in. Returns the names of the former.
pub async fn follow_groups(
    db: &mut Db,
    user: &UserId,
    groups: &BTreeSet<String>,
) -> Result<Vec<String>> {
    db.exclusive(LOCK).await?;
    for team in queries::teams_by_group(db, user).await? {
        queries::remove_member(db, &team.id, user).await?;
    }
    let mut teams = queries::teams(db).await?;
    teams.retain(|team| team.sso_team_id.as_ref().is_some_and(|group| groups.contains(group)));
    for team in &teams {
        queries::add_member(db, &team.id, user, MemberSource::Group).await?;
    }
    if queries::count_teams_of(db, user).await? > MAX_TEAMS_OF_USER {
        return Err(Failure::invalid(format!(
            "your groups would put you in more than {MAX_TEAMS_OF_USER} teams; ask an operator to merge some"
        )));
    }
    Ok(teams.into_iter().map(|team| team.name).collect())
}

async fn named_users(db: &mut Db, keys: &[String]) -> Result<Vec<User>> {
    if keys.len() > MAX_USERS_OF_REQUEST {
        let detail =
            format!("one request names at most {MAX_USERS_OF_REQUEST} users; send several");
        return Err(Failure::invalid(detail));
    }
    let mut users = Vec::new();
    for key in keys {
        // PostgreSQL cannot compare a text that holds NUL.
        let found = if key.contains('\0') { None } else { queries::user(db, key).await? };
        users.push(found.ok_or_else(|| {
            Failure::invalid(format!(
                "there is no user {key:.100}; `outrider user list` shows them"
            ))
        })?);
    }
    Ok(users)
}
