//! Connections, under the names of Terraform Enterprise's API, and their repositories.

use axum::body::Body;
use axum::http::StatusCode;
use serde::Deserialize;

use crate::protocol::Secret;
use crate::server::authz::{Action, Principal};
use crate::server::base::{ConnectionId, Context, Failure, ORGANIZATION, Result};
use crate::server::features::git_hosts::documents::{
    client_resource, repository_resource, token_resource,
};
use crate::server::features::git_hosts::records::ServiceProvider;
use crate::server::features::git_hosts::service::{self, ConnectionChanges, NewConnection};
use crate::server::http::jsonapi::{self, Created, Document, Nothing, Paging, named, one};
use crate::server::http::{Client, Named, Need, Params, Route, Target, Tolerated};
use crate::server::model::Workspace;

const TOLERATED: Tolerated = Tolerated { any: &[], only: &[("organization", ORGANIZATION)] };

pub fn routes() -> Vec<Route> {
    let operator = Need::OnSite(Action::ManageGitConnections);
    // A workspace's admin names a connection to follow a repository, and anyone to link an account.
    vec![
        Route::get("/organizations/{org}/oauth-clients", Need::User, list)
            .including("oauth-clients"),
        Route::post("/organizations/{org}/oauth-clients", operator, create),
        Route::get("/oauth-clients/{client}", Need::User, read).including("oauth-clients"),
        Route::patch("/oauth-clients/{client}", operator, update),
        Route::delete("/oauth-clients/{client}", operator, delete),
        Route::get("/oauth-clients/{client}/oauth-tokens", Need::User, list_own_token),
        Route::get("/oauth-clients/{client}/repositories", operator, list_repositories),
        Route::get("/organizations/{org}/oauth-tokens", Need::User, list_tokens),
        Route::get("/oauth-tokens/{oauth_token}", Need::User, read_token),
        Route::get(
            "/workspaces/{workspace}/repository",
            Need::On(Action::ReadWorkspace, Target::WORKSPACE),
            read_repository,
        ),
    ]
}

#[derive(Deserialize)]
struct Request {
    #[serde(default)]
    attributes: Attributes,
    #[serde(rename = "relationships")]
    _relationships: Option<Nothing>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Attributes {
    service_provider: Option<ServiceProvider>,
    http_url: Option<String>,
    api_url: Option<String>,
    name: Option<String>,
    #[serde(deserialize_with = "named")]
    oauth_token_string: Option<Option<Secret>>,
    app_id: Option<u64>,
    #[serde(deserialize_with = "named")]
    private_key: Option<Option<Secret>>,
    #[serde(deserialize_with = "named")]
    username: Option<Option<String>>,
    open_repositories: Option<Vec<String>>,
    organization_scoped: Option<bool>,
    #[serde(deserialize_with = "named")]
    webhook_address: Option<Option<String>>,
    #[serde(deserialize_with = "named")]
    poll_interval: Option<Option<String>>,
}

impl Attributes {
    fn changes(self, client: Client) -> ConnectionChanges {
        ConnectionChanges {
            name: self.name.filter(|name| !name.is_empty()),
            token: self.oauth_token_string.flatten(),
            app_id: self.app_id,
            private_key: self.private_key.flatten(),
            username: self.username,
            open_repositories: self.open_repositories,
            is_open_to_all: self.organization_scoped,
            webhook_address: self.webhook_address,
            poll_interval: self.poll_interval,
            origin: client.origin,
        }
    }
}

async fn list(context: Context, Params(paging): Params<Paging>) -> Result<Document> {
    Ok(paging.document(paging.select(service::list_connections(&context).await?), client_resource))
}

async fn create(
    context: Context,
    principal: Principal,
    client: Client,
    body: Body,
) -> Result<Created> {
    let Request { mut attributes, .. } = jsonapi::data(body, &TOLERATED).await?;
    let (Some(provider), Some(url)) = (attributes.service_provider, attributes.http_url.take())
    else {
        return Err(Failure::invalid("a connection needs `service-provider` and `http-url`"));
    };
    let api_url = attributes.api_url.take().filter(|url| !url.is_empty());
    let new = NewConnection { provider, url, api_url };
    let connection =
        service::connect(&context, &principal, new, attributes.changes(client)).await?;
    Ok(jsonapi::created(client_resource(&connection)))
}

async fn read(context: Context, Named(id): Named<ConnectionId>) -> Result<Document> {
    Ok(one(client_resource(&service::get_connection(&context, &id).await?)))
}

async fn update(
    context: Context,
    principal: Principal,
    client: Client,
    Named(id): Named<ConnectionId>,
    body: Body,
) -> Result<Document> {
    let old = service::get_connection(&context, &id).await?;
    let Request { attributes, .. } =
        jsonapi::changes(body, &TOLERATED, &client_resource(&old)).await?;
    let differs = |given: &Option<String>, url: &str| {
        given.as_ref().is_some_and(|given| given.trim_end_matches('/') != url)
    };
    if attributes.service_provider.is_some_and(|provider| provider != old.provider)
        || differs(&attributes.http_url, &old.url)
        || differs(&attributes.api_url, &old.api_url)
    {
        return Err(Failure::invalid(
            "a connection's kind and URLs do not change; make another for another host",
        ));
    }
    let changes = attributes.changes(client);
    Ok(one(client_resource(&service::update_connection(&context, &principal, old, changes).await?)))
}

async fn delete(
    context: Context,
    principal: Principal,
    Named(id): Named<ConnectionId>,
) -> Result<StatusCode> {
    service::disconnect(&context, &principal, &id).await.map(|()| StatusCode::NO_CONTENT)
}

async fn list_tokens(context: Context, Params(paging): Params<Paging>) -> Result<Document> {
    Ok(paging.document(paging.select(service::list_connections(&context).await?), token_resource))
}

async fn list_own_token(
    context: Context,
    Named(id): Named<ConnectionId>,
    Params(paging): Params<Paging>,
) -> Result<Document> {
    let connection = service::get_connection(&context, &id).await?;
    Ok(paging.document(paging.select(vec![connection]), token_resource))
}

async fn read_token(context: Context, Named(token): Named<String>) -> Result<Document> {
    let id = ConnectionId::of_token(&token).ok_or_else(|| Failure::not_found("OAuth token"))?;
    Ok(one(token_resource(&service::get_connection(&context, &id).await?)))
}

async fn list_repositories(
    context: Context,
    Named(id): Named<ConnectionId>,
    Params(paging): Params<Paging>,
) -> Result<Document> {
    let all = service::repositories_of(&context, &id).await?;
    Ok(paging.document(paging.select(all), repository_resource))
}

async fn read_repository(context: Context, workspace: Workspace) -> Result<Document> {
    let link = workspace.settings.git.repository.ok_or_else(|| Failure::not_found("repository"))?;
    Ok(one(repository_resource(&service::standing_of(&context, &link).await?)))
}
