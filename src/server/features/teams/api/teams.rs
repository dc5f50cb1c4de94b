//! The API's routes for teams and their members.

use std::collections::BTreeMap;

use axum::body::Body;
use axum::http::{Method, StatusCode};
use serde::Deserialize;

use crate::server::authz::{Action, Principal};
use crate::server::base::{
    Context, Failure, Listing, MAX_DOCUMENT_BYTES, ORGANIZATION, Result, TeamId,
};
use crate::server::features::teams::documents::team_resource;
use crate::server::features::teams::service::{self, MemberSource};
use crate::server::http::jsonapi::{self, Created, Document, Identifier, Paging, one};
use crate::server::http::{NOTHING_TOLERATED, Named, Need, Params, Route, Tolerated, items};
use crate::server::model::{Access, Rights, Team, Visibility};

const TOLERATED_IN_TEAM: Tolerated =
    Tolerated { any: &["access", "users-count"], only: &[("organization", ORGANIZATION)] };

pub fn routes() -> Vec<Route> {
    let operator = Need::OnSite(Action::ManageTeams);
    vec![
        Route::get("/organizations/{org}/teams", operator, list)
            .taking(&["filter[names]", "q"])
            .including("teams"),
        Route::post("/organizations/{org}/teams", operator, create),
        Route::get("/teams/{team}", operator, read).including("teams"),
        Route::patch("/teams/{team}", operator, update),
        Route::delete("/teams/{team}", operator, delete),
        Route::post("/teams/{team}/relationships/users", operator, add_or_remove),
        Route::delete("/teams/{team}/relationships/users", operator, add_or_remove),
    ]
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Attributes {
    name: Option<String>,
    #[serde(deserialize_with = "jsonapi::named")]
    sso_team_id: Option<Option<String>>,
    is_admin: Option<bool>,
    visibility: Option<Visibility>,
    allow_member_token_management: Option<bool>,
    #[serde(deserialize_with = "jsonapi::named")]
    rights: Option<Option<Rights>>,
    organization_access: Option<BTreeMap<String, Option<bool>>>,
}

impl Attributes {
    fn apply_to(self, team: &mut Team) -> Result<()> {
        let old = team.rights.on_site();
        team.name = self.name.unwrap_or_else(|| team.name.clone());
        team.sso_team_id = self.sso_team_id.unwrap_or_else(|| team.sso_team_id.clone());
        team.operator = self.is_admin.unwrap_or(team.operator);
        team.rights = self.rights.map_or_else(|| team.rights.clone(), Option::unwrap_or_default);

        let stated = &mut team.stated;
        stated.visibility = self.visibility.unwrap_or(stated.visibility);
        stated.allow_member_token_management =
            self.allow_member_token_management.unwrap_or(stated.allow_member_token_management);

        let mut asked = self.organization_access.unwrap_or_default();
        let mut take = |name| asked.remove(name).flatten();
        let shown = (old.is_some(), old == Some(Access::Admin));
        team.manages_modules = take("manage-modules").unwrap_or(team.manages_modules);
        let manages = take("manage-workspaces").unwrap_or(shown.1);
        let read_workspaces = take("read-workspaces");
        let reads = manages || read_workspaces.unwrap_or(shown.0);
        stated.omits_read_workspaces =
            manages && read_workspaces.map_or(stated.omits_read_workspaces, |is_set| !is_set);
        // Whoever reads all workspaces sees their projects, so only then does this ask for nothing.
        stated.read_projects = reads && take("read-projects").unwrap_or(stated.read_projects);
        if let Some((name, _)) = asked.iter().find(|(_, value)| **value == Some(true)) {
            return Err(Failure::invalid(format!(
                "`organization-access` has `read-workspaces`, `manage-workspaces`, \
                 `read-projects` with either, and `manage-modules`, but not `{name:.100}`; for \
                 anything more, make the team operators with `is-admin`"
            )));
        }
        // A client that repeats what it read must not turn a right to plan into one to read.
        if (reads, manages) != shown {
            let access = if manages { Some(Access::Admin) } else { reads.then_some(Access::Read) };
            team.rights.0.remove("*");
            team.rights.0.extend(access.map(|access| ("*".to_owned(), access)));
        }
        Ok(())
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Search {
    q: String,
    #[serde(rename = "filter[names]")]
    names: String,
}

async fn list(
    context: Context,
    Params(paging): Params<Paging>,
    Params(search): Params<Search>,
) -> Result<Document> {
    let mut teams = service::list_teams(&context).await?;
    teams.retain(|team| {
        let is_named = items(&search.names).any(|name| name.eq_ignore_ascii_case(&team.name));
        (is_named || search.names.is_empty())
            && team.name.to_lowercase().contains(&search.q.to_lowercase())
    });
    let Listing { items: teams, total } = paging.select(teams);
    let mut shown = Vec::new();
    for team in &teams {
        shown.push(team_resource(&context, team).await?);
    }
    Ok(paging.document(Listing { items: shown.iter().collect(), total }, |resource| *resource))
}

async fn create(context: Context, principal: Principal, body: Body) -> Result<Created> {
    let new: Attributes = jsonapi::attributes(body, MAX_DOCUMENT_BYTES, &TOLERATED_IN_TEAM).await?;
    let team = service::save_team(&context, &principal, None, |team| new.apply_to(team)).await?;
    team_resource(&context, &team).await.map(jsonapi::created)
}

async fn read(context: Context, Named(id): Named<TeamId>) -> Result<Document> {
    let team = service::get_team(&context, &id).await?;
    let mut resource = team_resource(&context, &team).await?;
    resource.attributes.access = Some(service::access_of_team(&context, &team).await?);
    Ok(one(resource))
}

async fn update(
    context: Context,
    principal: Principal,
    Named(id): Named<TeamId>,
    body: Body,
) -> Result<Document> {
    #[derive(Deserialize)]
    struct Request {
        #[serde(default)]
        attributes: Attributes,
        #[serde(rename = "relationships")]
        _relationships: Option<jsonapi::Nothing>,
    }
    let shown = team_resource(&context, &service::get_team(&context, &id).await?).await?;
    let Request { attributes, .. } = jsonapi::changes(body, &TOLERATED_IN_TEAM, &shown).await?;
    let saved = service::save_team(&context, &principal, Some(&id), |it| attributes.apply_to(it));
    team_resource(&context, &saved.await?).await.map(one)
}

async fn delete(
    context: Context,
    principal: Principal,
    Named(id): Named<TeamId>,
) -> Result<StatusCode> {
    service::delete_team(&context, &principal, &id).await.map(|()| StatusCode::NO_CONTENT)
}

async fn add_or_remove(
    context: Context,
    principal: Principal,
    Named(id): Named<TeamId>,
    method: Method,
    body: Body,
) -> Result<StatusCode> {
    let named: Vec<Identifier<String>> = jsonapi::data(body, &NOTHING_TOLERATED).await?;
    let users: Vec<_> = named.into_iter().map(|user| user.id).collect();
    if method == Method::DELETE {
        service::remove_members(&context, &principal, &id, &users).await?;
    } else {
        service::add_members(&context, &principal, &id, &users, MemberSource::Person).await?;
    }
    Ok(StatusCode::NO_CONTENT)
}
