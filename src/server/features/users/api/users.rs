//! The API's routes for users.

use axum::body::Body;
use axum::http::StatusCode;
use serde::Deserialize;

use crate::server::authz::{Action, Principal};
use crate::server::base::{Context, Failure, MAX_DOCUMENT_BYTES, Page, Result};
use crate::server::features::teams;
use crate::server::features::users::documents::{name_resource, user_resource};
use crate::server::features::users::service::{self, UserChanges};
use crate::server::http::jsonapi::{self, Created, Document, Paging, one};
use crate::server::http::{Named, Need, Params, Route, Tolerated};
use crate::server::model::{Rights, User};

pub const TOLERATED_IN_USER_OR_TOKEN: Tolerated =
    Tolerated { any: &["access", "created-at"], only: &[] };

pub fn routes() -> Vec<Route> {
    let manager = Need::OnSite(Action::ManageUsers);
    let action = |name: &str, operator, suspended| {
        let act = async move |context: Context, principal: Principal, user: Named<String>| {
            let changes = UserChanges { operator, suspended, rights: None };
            let updated = service::update_user(&context, &principal, &user.0, changes).await;
            updated.map(|user| one(user_resource(&user)))
        };
        Route::post(&format!("/admin/users/{{user}}/actions/{name}"), manager, act)
    };
    vec![
        Route::get("/account/details", Need::User, account),
        Route::get("/users/{user}", Need::User, read_name),
        Route::get("/admin/users", manager, list).taking(&[
            "q",
            "filter[admin]",
            "filter[suspended]",
        ]),
        Route::post("/admin/users", manager, create),
        Route::get("/admin/users/{user}", manager, read),
        Route::patch("/admin/users/{user}", manager, update),
        Route::delete("/admin/users/{user}", manager, delete),
        action("suspend", None, Some(true)),
        action("unsuspend", None, Some(false)),
        action("grant_admin", Some(true), None),
        action("revoke_admin", Some(false), None),
    ]
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Attributes {
    username: Option<String>,
    is_admin: Option<bool>,
    is_suspended: Option<bool>,
    #[serde(default, deserialize_with = "jsonapi::named")]
    rights: Option<Option<Rights>>,
}

impl Attributes {
    fn changes(self) -> UserChanges {
        let rights = self.rights.map(Option::unwrap_or_default);
        UserChanges { operator: self.is_admin, suspended: self.is_suspended, rights }
    }
}

async fn with_access(context: &Context, user: &User) -> Result<Document> {
    let mut resource = user_resource(user);
    resource.attributes.access = Some(teams::service::access_of_user(context, user).await?);
    Ok(one(resource))
}

async fn account(context: Context, principal: Principal) -> Result<Document> {
    with_access(&context, &principal.person()?.user).await
}

#[derive(Deserialize)]
struct Search {
    #[serde(default)]
    q: String,
    #[serde(rename = "filter[admin]")]
    operator: Option<bool>,
    #[serde(rename = "filter[suspended]")]
    suspended: Option<bool>,
}

async fn list(
    context: Context,
    Params(paging): Params<Paging>,
    Params(search): Params<Search>,
) -> Result<Document> {
    if search.operator.is_none() && search.suspended.is_none() {
        let users = service::search_users(&context, &search.q, paging.page()).await?;
        return Ok(paging.document(users, user_resource));
    }
    // These two filters have no column, so every user with a matching name is read.
    let mut users = service::search_users(&context, &search.q, Page::ALL).await?.items;
    users.retain(|user| {
        search.operator.is_none_or(|wanted| wanted == user.operator)
            && search.suspended.is_none_or(|wanted| wanted == user.suspended)
    });
    Ok(paging.document(paging.select(users), user_resource))
}

async fn create(context: Context, principal: Principal, body: Body) -> Result<Created> {
    let mut attributes: Attributes =
        jsonapi::attributes(body, MAX_DOCUMENT_BYTES, &TOLERATED_IN_USER_OR_TOKEN).await?;
    let name = attributes.username.take().unwrap_or_default();
    let user = service::create_user(&context, &principal, name, attributes.changes()).await?;
    Ok(jsonapi::created(user_resource(&user)))
}

async fn read(context: Context, Named(user): Named<String>) -> Result<Document> {
    with_access(&context, &service::get_user(&context, &user).await?).await
}

/// Takes only an id, such as a run's `created-by`, so that nobody can try which names exist.
async fn read_name(context: Context, Named(id): Named<String>) -> Result<Document> {
    let user = Some(service::get_user(&context, &id).await?).filter(|user| user.id.as_str() == id);
    user.map(|user| one(name_resource(&user))).ok_or_else(|| Failure::not_found("user"))
}

async fn update(
    context: Context,
    principal: Principal,
    Named(user): Named<String>,
    body: Body,
) -> Result<Document> {
    let attributes: Attributes =
        jsonapi::attributes(body, MAX_DOCUMENT_BYTES, &TOLERATED_IN_USER_OR_TOKEN).await?;
    let user = service::get_user(&context, &user).await?;
    if attributes.username.as_ref().is_some_and(|name| *name != user.name) {
        return Err(Failure::invalid("a user cannot be renamed"));
    }
    let changes = attributes.changes();
    let updated = service::update_user(&context, &principal, user.id.as_str(), changes).await?;
    Ok(one(user_resource(&updated)))
}

async fn delete(
    context: Context,
    principal: Principal,
    Named(user): Named<String>,
) -> Result<StatusCode> {
    service::delete_user(&context, &principal, &user).await.map(|()| StatusCode::NO_CONTENT)
}
