//! Users.

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::server::base::{Failure, MAX_DOCUMENT_BYTES, Page, Result};
use crate::server::features::users::service::UserChanges;
use crate::server::http::jsonapi::{self, Created, Document, Paging, one};
use crate::server::http::{Asker, Named, Need, Params, Route, Shared, harmless};
use crate::server::model::{Rights, User};

pub fn routes() -> Vec<Route> {
    let action = |name: &str, operator, suspended| {
        let act = async move |State(control): Shared,
                              Extension(caller): Asker,
                              user: Named<String>| {
            let changes = UserChanges { operator, suspended, rights: None };
            control.update_user(&caller, &user.0, changes).await.map(|user| one(resource(&user)))
        };
        Route::post(&format!("/admin/users/{{user}}/actions/{name}"), Need::Operator, act)
    };
    vec![
        Route::get("/account/details", Need::User, account),
        Route::get("/admin/users", Need::Operator, list).taking(&[
            "q",
            "filter[admin]",
            "filter[suspended]",
        ]),
        Route::post("/admin/users", Need::Operator, create),
        Route::get("/admin/users/{user}", Need::Operator, read),
        Route::patch("/admin/users/{user}", Need::Operator, update),
        Route::delete("/admin/users/{user}", Need::Operator, delete),
        action("suspend", None, Some(true)),
        action("unsuspend", None, Some(false)),
        action("grant_admin", Some(true), None),
        action("revoke_admin", Some(false), None),
    ]
}

fn resource(user: &User) -> Value {
    json!({
        "type": "users",
        "id": user.id,
        "attributes": {
            "username": user.name,
            "created-at": user.created_at,
            "is-admin": user.operator,
            "is-suspended": user.suspended,
            "rights": user.rights,
        },
    })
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

async fn account(Extension(caller): Asker) -> Result<Document> {
    Ok(one(resource(&caller.person()?.user)))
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
    State(control): Shared,
    Params(paging): Params<Paging>,
    Params(search): Params<Search>,
) -> Result<Document> {
    let mut users = control.store.read().users(&search.q, Page::ALL).await?.items;
    users.retain(|user| {
        search.operator.is_none_or(|wanted| wanted == user.operator)
            && search.suspended.is_none_or(|wanted| wanted == user.suspended)
    });
    Ok(paging.document(paging.select(users), resource))
}

async fn create(State(control): Shared, Extension(caller): Asker, body: Body) -> Result<Created> {
    let mut attributes: Attributes =
        jsonapi::attributes(body, MAX_DOCUMENT_BYTES, &harmless::USER_OR_TOKEN).await?;
    let name = attributes.username.take().unwrap_or_default();
    Ok(jsonapi::created(resource(&control.create_user(&caller, name, attributes.changes()).await?)))
}

async fn read(State(control): Shared, Named(user): Named<String>) -> Result<Document> {
    Ok(one(resource(&control.store.read().user(&user).await?)))
}

async fn update(
    State(control): Shared,
    Extension(caller): Asker,
    Named(user): Named<String>,
    body: Body,
) -> Result<Document> {
    let attributes: Attributes =
        jsonapi::attributes(body, MAX_DOCUMENT_BYTES, &harmless::USER_OR_TOKEN).await?;
    let user = control.store.read().user(&user).await?;
    if attributes.username.as_ref().is_some_and(|name| *name != user.name) {
        return Err(Failure::invalid("a user cannot be renamed"));
    }
    Ok(one(resource(&control.update_user(&caller, user.id.as_str(), attributes.changes()).await?)))
}

async fn delete(
    State(control): Shared,
    Extension(caller): Asker,
    Named(user): Named<String>,
) -> Result<StatusCode> {
    control.delete_user(&caller, &user).await.map(|()| StatusCode::NO_CONTENT)
}
