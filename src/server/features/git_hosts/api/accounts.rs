//! Linking accounts on a host to users.

use axum::body::Body;
use axum::http::StatusCode;
use serde::Deserialize;

use crate::protocol::Secret;
use crate::server::authz::Principal;
use crate::server::base::{ConnectionId, Context, Failure, MAX_DOCUMENT_BYTES, Result};
use crate::server::features::git_hosts::documents::account_resource;
use crate::server::features::git_hosts::service::{self, Claim};
use crate::server::http::jsonapi::{self, Created, Document, Paging};
use crate::server::http::{NOTHING_TOLERATED, Named, Need, Params, Route};

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/oauth-clients/{client}/linked-accounts", Need::User, list),
        Route::post("/oauth-clients/{client}/linked-accounts", Need::User, link),
        Route::delete("/oauth-clients/{client}/linked-accounts/{user}", Need::User, unlink),
    ]
}

async fn list(
    context: Context,
    principal: Principal,
    Named(id): Named<ConnectionId>,
    Params(paging): Params<Paging>,
) -> Result<Document> {
    let links = service::linked_accounts(&context, &principal, &id).await?;
    Ok(paging.document(paging.select(links), account_resource))
}

async fn link(
    context: Context,
    principal: Principal,
    Named(id): Named<ConnectionId>,
    body: Body,
) -> Result<Created> {
    #[derive(Default, Deserialize)]
    struct Attributes {
        user: Option<String>,
        account: Option<String>,
        token: Option<Secret>,
    }
    let Attributes { user, account, token } =
        jsonapi::attributes(body, MAX_DOCUMENT_BYTES, &NOTHING_TOLERATED).await?;
    let claim = match (account, token) {
        (Some(name), None) => Claim::Name(name),
        (None, Some(token)) => Claim::Token(token),
        _ => return Err(Failure::invalid("give either the `account`'s name, or a `token` of it")),
    };
    let link = service::link_account(&context, &principal, &id, user.as_deref(), claim).await?;
    Ok(jsonapi::created(account_resource(&link)))
}

async fn unlink(
    context: Context,
    principal: Principal,
    Named((id, user)): Named<(ConnectionId, String)>,
) -> Result<StatusCode> {
    service::unlink_account(&context, &principal, &id, &user).await.map(|()| StatusCode::NO_CONTENT)
}
