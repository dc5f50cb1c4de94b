//! The API's routes for grants. Those to users have the same form as those to teams.

use axum::body::Body;
use axum::http::StatusCode;
use serde::de::{Error, IntoDeserializer};
use serde::{Deserialize, Deserializer};

use crate::protocol::WorkspaceId;
use crate::server::authz::{Action, Principal};
use crate::server::base::{Context, Failure, GrantId, ProjectId, Result, TeamId, UserId};
use crate::server::features::teams::documents::{grant_resource, kind_of};
use crate::server::features::teams::service;
use crate::server::http::jsonapi::{self, Created, Data, Document, Identifier, Paging, one};
use crate::server::http::{NOTHING_TOLERATED, Named, Need, Params, Route, bad_query};
use crate::server::model::{Grant, Holder, Level, Place};

const BY_PROJECT: &[&str] = &["filter[project][id]"];
const BY_WORKSPACE: &[&str] = &["filter[workspace][id]"];

pub fn routes() -> Vec<Route> {
    let operator = Need::OnSite(Action::ManageTeams);
    let mut routes = Vec::new();
    for (kind, filter) in [
        ("team-projects", BY_PROJECT),
        ("team-workspaces", BY_WORKSPACE),
        ("user-projects", BY_PROJECT),
        ("user-workspaces", BY_WORKSPACE),
    ] {
        let (all, one) = (format!("/{kind}"), format!("/{kind}/{{grant}}"));
        routes.extend([
            Route::get(&all, operator, move |context, paging, search| {
                list(kind, context, paging, search)
            })
            .taking(filter),
            Route::post(&all, operator, move |context, who, body| create(kind, context, who, body)),
            Route::get(&one, operator, move |context, id| read(kind, context, id)),
            Route::patch(&one, operator, move |context, who, id, body| {
                update(kind, context, who, id, body)
            }),
            Route::delete(&one, operator, move |context, who, id| delete(kind, context, who, id)),
        ]);
    }
    routes
}

#[derive(Deserialize)]
struct Search {
    #[serde(rename = "filter[project][id]")]
    project: Option<ProjectId>,
    #[serde(rename = "filter[workspace][id]")]
    workspace: Option<WorkspaceId>,
}

#[derive(Deserialize)]
struct Request {
    attributes: Attributes,
    #[serde(default)]
    relationships: Relationships,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Attributes {
    #[serde(deserialize_with = "level")]
    access: Level,
    policy_overrides: Option<bool>,
}

fn level<'de, D: Deserializer<'de>>(access: D) -> Result<Level, D::Error> {
    match String::deserialize(access)?.as_str() {
        "custom" => Err(D::Error::custom(
            "Outrider has no `custom` permissions; grant `read`, `plan`, `write` or `admin`",
        )),
        name => Level::deserialize(name.into_deserializer()),
    }
}

#[derive(Default, Deserialize)]
struct Relationships {
    team: Option<Data<Identifier<TeamId>>>,
    user: Option<Data<Identifier<UserId>>>,
    project: Option<Data<Identifier<ProjectId>>>,
    workspace: Option<Data<Identifier<WorkspaceId>>>,
}

impl Relationships {
    fn into_parts(self) -> (Vec<Holder>, Vec<Place>) {
        let team = self.team.map(|it| Holder::Team(it.data.id));
        let user = self.user.map(|it| Holder::User(it.data.id));
        let project = self.project.map(|it| Place::Project(it.data.id));
        let workspace = self.workspace.map(|it| Place::Workspace(it.data.id));
        (team.into_iter().chain(user).collect(), project.into_iter().chain(workspace).collect())
    }
}

async fn list(
    kind: &'static str,
    context: Context,
    Params(paging): Params<Paging>,
    Params(search): Params<Search>,
) -> Result<Document> {
    let place = search.project.map(Place::Project).or(search.workspace.map(Place::Workspace));
    let place = place.ok_or_else(|| {
        let filter = if kind.ends_with("projects") { BY_PROJECT } else { BY_WORKSPACE };
        bad_query(format!("this list needs `{}`", filter.concat()))
    })?;
    let found = service::grants_on(&context, &place, kind.starts_with("team"), paging.page());
    Ok(paging.document(found.await?, grant_resource))
}

async fn create(
    kind: &'static str,
    context: Context,
    principal: Principal,
    body: Body,
) -> Result<Created> {
    let Request { attributes, relationships } = jsonapi::data(body, &NOTHING_TOLERATED).await?;
    let (holders, places) = relationships.into_parts();
    let (holder, place) = match (&holders[..], &places[..]) {
        ([holder], [place]) if kind_of(holder, place) == kind => (holder.clone(), place.clone()),
        _ => {
            let names = kind.trim_end_matches('s').replace('-', "` and `");
            return Err(Failure::invalid(format!(
                "send the relationships `{names}`, and no other"
            )));
        }
    };
    let grant = service::create_grant(
        &context,
        &principal,
        holder,
        place,
        attributes.access,
        attributes.policy_overrides == Some(true),
    )
    .await?;
    Ok(jsonapi::created(grant_resource(&grant)))
}

async fn find(kind: &str, context: &Context, id: &GrantId) -> Result<Grant> {
    let found = Some(service::get_grant(context, id).await?);
    let found = found.filter(|grant| kind_of(&grant.holder, &grant.place) == kind);
    found.ok_or_else(|| Failure::not_found("grant"))
}

async fn read(kind: &'static str, context: Context, Named(id): Named<GrantId>) -> Result<Document> {
    Ok(one(grant_resource(&find(kind, &context, &id).await?)))
}

async fn update(
    kind: &'static str,
    context: Context,
    principal: Principal,
    Named(id): Named<GrantId>,
    body: Body,
) -> Result<Document> {
    let old = find(kind, &context, &id).await?;
    let Request { attributes, relationships } =
        jsonapi::changes(body, &NOTHING_TOLERATED, &grant_resource(&old)).await?;
    let (holders, places) = relationships.into_parts();
    if holders.iter().any(|it| *it != old.holder) || places.iter().any(|it| *it != old.place) {
        let detail = "only a grant's `access` can change; delete it, and create another";
        return Err(Failure::invalid(detail));
    }
    let grant = service::update_grant(
        &context,
        &principal,
        &id,
        attributes.access,
        attributes.policy_overrides,
    )
    .await?;
    Ok(one(grant_resource(&grant)))
}

async fn delete(
    kind: &'static str,
    context: Context,
    principal: Principal,
    Named(id): Named<GrantId>,
) -> Result<StatusCode> {
    find(kind, &context, &id).await?;
    service::delete_grant(&context, &principal, &id).await.map(|()| StatusCode::NO_CONTENT)
}
