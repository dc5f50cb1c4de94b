//! Says what someone may do and by which grant, and whom a rename would let do more.

use serde::Serialize;

use crate::server::base::{Context, Db, GrantId, Result};
use crate::server::features::teams::queries;
use crate::server::model::{Access, Holder, Place, Rights, Team, User, Workspace};

/// One right, and where it comes from.
#[derive(Serialize)]
pub struct AccessLine {
    /// `operator`, or a right on workspaces.
    pub right: String,
    /// `site`, `project`, `workspace` or `pattern`.
    pub scope: &'static str,
    /// The name of the project or the workspace, or the pattern.
    pub name: Option<String>,
    /// The team that has the right, unless it is the user's own.
    pub team: Option<String>,
    pub grant: Option<GrantId>,
}

/// Lists the user's own rights, then those of each of their teams.
pub async fn access_of_user(context: &Context, user: &User) -> Result<Vec<AccessLine>> {
    let mut lines = by_record(user.operator, &user.rights, None);
    lines.extend(by_holdings(&mut context.store.read(), user.id.as_str()).await?);
    lines.sort_by_key(|line| (line.team.clone(), line.name.clone()));
    Ok(lines)
}

pub async fn access_of_team(context: &Context, team: &Team) -> Result<Vec<AccessLine>> {
    let mut lines = by_holdings(&mut context.store.read(), team.id.as_str()).await?;
    lines.sort_by_key(|line| line.name.clone());
    Ok(lines)
}

fn by_record(is_operator: bool, rights: &Rights, team: Option<&str>) -> Vec<AccessLine> {
    let team = team.map(str::to_owned);
    let line =
        |right, scope, name| AccessLine { right, scope, name, team: team.clone(), grant: None };
    let patterns = rights.0.iter().map(|(pattern, access)| match pattern.as_str() {
        "*" => line(access.to_string(), "site", None),
        _ => line(access.to_string(), "pattern", Some(pattern.clone())),
    });
    let operator = is_operator.then(|| line("operator".to_owned(), "site", None));
    operator.into_iter().chain(patterns).collect()
}

async fn by_holdings(db: &mut Db, holder: &str) -> Result<Vec<AccessLine>> {
    let holdings = db.holdings_of(holder).await?;
    let mut lines = Vec::new();
    for team in &holdings.teams {
        lines.extend(by_record(team.operator, &team.rights, Some(&team.name)));
    }
    for grant in holdings.grants {
        let (scope, name) = match &grant.place {
            Place::Project(id) => ("project", db.project(id).await?.name),
            Place::Workspace(id) => ("workspace", db.workspace(id).await?.name),
        };
        let team = holdings.teams.iter().find(|it| grant.holder == Holder::Team(it.id.clone()));
        let more = if grant.policy_overrides { ", policy-overrides" } else { "" };
        let (right, team) =
            (format!("{}{more}", grant.level.access()), team.map(|it| it.name.clone()));
        lines.push(AccessLine { right, scope, name: Some(name), team, grant: Some(grant.id) });
    }
    Ok(lines)
}

/// Whether a user, a team or a limited token could do more to `workspace` if it had `new_name`.
/// It reads all three tables, which is too slow for anything but a rename or a creation.
pub async fn someone_gains_by_rename(
    db: &mut Db,
    workspace: &Workspace,
    new_name: &str,
) -> Result<bool> {
    let rises = |rights: &Rights| rights.on(new_name) > rights.on(&workspace.name);
    let mut tokens = queries::all_tokens(db).await?;
    tokens.retain(|it| !it.has_expired() && it.limit.as_ref().is_some_and(rises));
    let users = queries::all_users(db)
        .await?
        .into_iter()
        .map(|it| (it.id.to_string(), it.operator, it.rights));
    let teams =
        queries::teams(db).await?.into_iter().map(|it| (it.id.to_string(), it.operator, it.rights));
    for (holder, is_operator, rights) in users.chain(teams) {
        let limits = Vec::from_iter(
            tokens.iter().filter(|it| it.owner.id() == holder).flat_map(|it| &it.limit),
        );
        if limits.is_empty() && !rises(&rights) {
            continue;
        }
        let holdings = db.holdings_of(&holder).await?;
        let is_operator = is_operator || holdings.teams.iter().any(|team| team.operator);
        let by_id = (is_operator.then_some(Access::Admin))
            .max(holdings.on(&Place::Workspace(workspace.id.clone())))
            .max(holdings.on(&Place::Project(workspace.project.clone())));
        let patterns = || holdings.teams.iter().map(|team| &team.rights).chain([&rights]);
        let held = |name| patterns().filter_map(|it| it.on(name)).max().max(by_id);
        let (before, after) = (held(&workspace.name), held(new_name));
        if after > before
            || limits
                .iter()
                .any(|it| it.on(new_name).min(after) > it.on(&workspace.name).min(before))
        {
            return Ok(true);
        }
    }
    Ok(false)
}
