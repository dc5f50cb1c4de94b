//! The routes of policy sets.

use axum::body::Body;
use axum::http::{HeaderMap, Method, StatusCode};
use serde::Deserialize;

use crate::server::authz::{Action, Principal};
use crate::server::base::{Context, Listing, ORGANIZATION, Result};
use crate::server::features::policies::documents::{SetAttributes, set_resource, set_with_places};
use crate::server::features::policies::records::{Places, PolicySet, PolicySetId, Relation};
use crate::server::features::policies::service::{self, SetChanges};
use crate::server::http::jsonapi::{
    self, Created, Data, Document, Identifier, Paging, Resource, one,
};
use crate::server::http::{
    NOTHING_TOLERATED, Named, Need, Params, Route, Target, Tolerated, is_go_client,
};
use crate::server::model::Workspace;

const TOLERATED_IN_SET: Tolerated = Tolerated {
    any: &["agent-enabled"],
    only: &[
        ("kind", "opa"),
        ("organization", ORGANIZATION),
        ("policies-path", ""),
        ("policy-tool-version", "latest"),
    ],
};

pub fn routes() -> Vec<Route> {
    let operator = Need::OnSite(Action::ManagePolicies);
    let reader = Need::On(Action::ReadWorkspace, Target::WORKSPACE);
    let mut routes = vec![
        Route::get("/organizations/{org}/policy-sets", operator, list)
            .taking(&["search[name]", "filter[kind]"])
            .including("policy-sets"),
        Route::post("/organizations/{org}/policy-sets", operator, create),
        Route::get("/policy-sets/{set}", operator, read).including("policy-sets"),
        Route::patch("/policy-sets/{set}", operator, update),
        Route::delete("/policy-sets/{set}", operator, delete),
        Route::get("/workspaces/{workspace}/policy-sets", reader, list_of_workspace),
    ];
    for relation in Relation::ALL {
        let path = format!("/policy-sets/{{set}}/relationships/{}", relation.name());
        let handler = move |context, principal, id, method, body| {
            relate(context, principal, id, relation, method, body)
        };
        routes.extend([
            Route::post(&path, operator, handler),
            Route::delete(&path, operator, handler),
        ]);
    }
    routes
}

#[derive(Deserialize)]
struct Search {
    #[serde(default, rename = "search[name]")]
    name: String,
    #[serde(rename = "filter[kind]")]
    kind: Option<String>,
}

type Members = Option<Data<Vec<Identifier<String>>>>;

#[derive(Deserialize)]
struct Request {
    #[serde(default)]
    attributes: SetChanges,
    #[serde(default)]
    relationships: Relationships,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Relationships {
    projects: Members,
    workspaces: Members,
    project_exclusions: Members,
    workspace_exclusions: Members,
}

async fn shown(context: &Context, set: &PolicySet) -> Result<Resource<SetAttributes>> {
    Ok(set_with_places(set, &service::places_of(context, &set.id).await?))
}

async fn list(
    context: Context,
    Params(paging): Params<Paging>,
    Params(search): Params<Search>,
) -> Result<Document> {
    let (name, is_opa) = (search.name.to_lowercase(), search.kind.is_none_or(|it| it == "opa"));
    let mut sets = service::list_sets(&context).await?;
    sets.retain(|set| is_opa && set.name.to_lowercase().contains(&name));
    let (Listing { items: sets, total }, mut items) = (paging.select(sets), Vec::new());
    for set in &sets {
        items.push(shown(&context, set).await?);
    }
    Ok(paging.document(Listing { items, total }, Resource::clone))
}

async fn list_of_workspace(
    context: Context,
    workspace: Workspace,
    Params(paging): Params<Paging>,
) -> Result<Document> {
    let sets = service::sets_of_workspace(&context, &workspace).await?;
    Ok(paging.document(paging.select(sets), set_resource))
}

async fn read(context: Context, Named(id): Named<PolicySetId>) -> Result<Document> {
    shown(&context, &service::get_set(&context, &id).await?).await.map(one)
}

async fn save(
    context: &Context,
    principal: &Principal,
    id: Option<&PolicySetId>,
    Request { attributes, relationships: it }: Request,
) -> Result<Resource<SetAttributes>> {
    let given = [it.projects, it.workspaces, it.project_exclusions, it.workspace_exclusions];
    let replace = |places: &mut Places| {
        for (relation, members) in Relation::ALL.into_iter().zip(given) {
            if let Some(members) = members {
                places.retain(|place| place.0 != relation);
                places.extend(members.data.into_iter().map(|member| (relation, member.id)));
            }
        }
    };
    shown(context, &service::save_set(context, principal, id, attributes, replace).await?).await
}

async fn create(
    context: Context,
    principal: Principal,
    headers: HeaderMap,
    body: Body,
) -> Result<Created> {
    let mut request: Request = jsonapi::data(body, &TOLERATED_IN_SET).await?;
    // The `tfe` provider leaves the attribute out when it is false.
    if is_go_client(&headers) {
        request.attributes.overridable.get_or_insert(false);
    }
    save(&context, &principal, None, request).await.map(jsonapi::created)
}

async fn update(
    context: Context,
    principal: Principal,
    Named(id): Named<PolicySetId>,
    body: Body,
) -> Result<Document> {
    let request = jsonapi::data(body, &TOLERATED_IN_SET).await?;
    save(&context, &principal, Some(&id), request).await.map(one)
}

async fn relate(
    context: Context,
    principal: Principal,
    Named(id): Named<PolicySetId>,
    relation: Relation,
    method: Method,
    body: Body,
) -> Result<StatusCode> {
    let named: Vec<Identifier<String>> = jsonapi::data(body, &NOTHING_TOLERATED).await?;
    let named = named.into_iter().map(move |member| (relation, member.id));
    let edit = |places: &mut Places| jsonapi::relate(places, &method, named);
    service::save_set(&context, &principal, Some(&id), SetChanges::default(), edit).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn delete(
    context: Context,
    principal: Principal,
    Named(id): Named<PolicySetId>,
) -> Result<StatusCode> {
    service::delete_set(&context, &principal, &id).await.map(|()| StatusCode::NO_CONTENT)
}
