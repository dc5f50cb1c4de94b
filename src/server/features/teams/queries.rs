//! Reads and writes teams, their members and grants.

use sqlx::{Row, query};

use super::records::{Member, MemberSource};
use crate::server::base::{
    Db, Failure, Filter, GrantId, Listing, Page, Result, TeamId, UserId, from_body, searchable,
    to_body,
};
use crate::server::model::{Grant, Place, Team, Token, User};

/// Lists the teams by name.
pub async fn teams(db: &mut Db) -> Result<Vec<Team>> {
    db.all(query("SELECT body FROM teams ORDER BY lower_name")).await
}

pub async fn save_team(db: &mut Db, team: &Team) -> Result<()> {
    let upsert = query(
        "INSERT INTO teams (id, lower_name, body) VALUES ($1, $2, $3)
         ON CONFLICT (id) DO UPDATE SET lower_name = excluded.lower_name, body = excluded.body",
    );
    db.execute(upsert.bind(team.id.as_str()).bind(searchable(&team.name)).bind(to_body(team)?))
        .await
}

pub async fn delete_team(db: &mut Db, id: &TeamId) -> Result<()> {
    db.delete_tokens_of(id.as_str()).await?;
    db.delete_grants_of(id.as_str()).await?;
    db.execute(query("DELETE FROM teams WHERE id = $1").bind(id.as_str())).await
}

/// `key` is an id or a name.
pub async fn user(db: &mut Db, key: &str) -> Result<Option<User>> {
    db.first(query("SELECT body FROM users WHERE id = $1 OR name = $1").bind(key)).await
}

pub async fn all_users(db: &mut Db) -> Result<Vec<User>> {
    db.all(query("SELECT body FROM users")).await
}

pub async fn all_tokens(db: &mut Db) -> Result<Vec<Token>> {
    db.all(query("SELECT body FROM tokens")).await
}

/// Lists a team's members by name.
pub async fn members(db: &mut Db, team: &TeamId) -> Result<Vec<Member>> {
    let select = query(
        "SELECT u.body, m.source FROM team_members m JOIN users u ON u.id = m.user_id
         WHERE m.team_id = $1 ORDER BY u.name",
    );
    let mut members = Vec::new();
    for row in db.rows(select.bind(team.as_str())).await? {
        let is_of_group = row.try_get::<String, _>("source")? == MemberSource::Group.as_str();
        let source = if is_of_group { MemberSource::Group } else { MemberSource::Person };
        members.push(Member { user: from_body(&row)?, source });
    }
    Ok(members)
}

/// A person's choice outlasts a group's, so a group never takes over a membership.
pub async fn add_member(
    db: &mut Db,
    team: &TeamId,
    user: &UserId,
    source: MemberSource,
) -> Result<()> {
    let upsert = query(
        "INSERT INTO team_members (team_id, user_id, source) VALUES ($1, $2, $3)
         ON CONFLICT (user_id, team_id) DO UPDATE SET source = excluded.source
         WHERE excluded.source = 'person'",
    );
    db.execute(upsert.bind(team.as_str()).bind(user.as_str()).bind(source.as_str())).await
}

/// Returns false if the user was no member.
pub async fn remove_member(db: &mut Db, team: &TeamId, user: &UserId) -> Result<bool> {
    let delete =
        query("DELETE FROM team_members WHERE team_id = $1 AND user_id = $2 RETURNING user_id");
    Ok(!db.rows(delete.bind(team.as_str()).bind(user.as_str())).await?.is_empty())
}

/// The teams that the user is in only because of a group.
pub async fn teams_by_group(db: &mut Db, user: &UserId) -> Result<Vec<Team>> {
    let select = query(
        "SELECT t.body FROM team_members m JOIN teams t ON t.id = m.team_id
         WHERE m.user_id = $1 AND m.source = 'group'",
    );
    db.all(select.bind(user.as_str())).await
}

pub async fn count_teams_of(db: &mut Db, user: &UserId) -> Result<usize> {
    let count = query("SELECT COUNT(*) FROM team_members WHERE user_id = $1").bind(user.as_str());
    Ok(db.number(count).await?.unwrap_or(0) as usize)
}

pub async fn grant(db: &mut Db, id: &GrantId) -> Result<Grant> {
    let select = query("SELECT body FROM grants WHERE id = $1").bind(id.as_str());
    db.first(select).await?.ok_or_else(|| Failure::not_found("grant"))
}

pub async fn grants_of(db: &mut Db, holder: &str) -> Result<Vec<Grant>> {
    db.all(query("SELECT body FROM grants WHERE holder_id = $1").bind(holder)).await
}

/// Lists the grants on `place` to teams, or else those to users.
pub async fn grants_on(
    db: &mut Db,
    place: &Place,
    to_teams: bool,
    page: Page,
) -> Result<Listing<Grant>> {
    let column = match place {
        Place::Project(_) => "project_id",
        Place::Workspace(_) => "workspace_id",
    };
    let mut filter = Filter::default();
    filter.and_in(column, [place.id()]);
    filter.and(if to_teams { "holder_id LIKE 'team-%'" } else { "holder_id LIKE 'user-%'" });
    db.filtered_page("grants", &filter, "id", page).await
}

pub async fn save_grant(db: &mut Db, grant: &Grant) -> Result<()> {
    let (project, workspace) = match &grant.place {
        Place::Project(id) => (Some(id.to_string()), None),
        Place::Workspace(id) => (None, Some(id.to_string())),
    };
    let upsert = query(
        "INSERT INTO grants (id, holder_id, project_id, workspace_id, body)
         VALUES ($1, $2, $3, $4, $5) ON CONFLICT (id) DO UPDATE SET body = excluded.body",
    );
    let upsert = upsert.bind(grant.id.as_str()).bind(grant.holder.id());
    db.execute(upsert.bind(project).bind(workspace).bind(to_body(grant)?)).await
}

pub async fn delete_grant(db: &mut Db, id: &GrantId) -> Result<()> {
    db.execute(query("DELETE FROM grants WHERE id = $1").bind(id.as_str())).await
}
