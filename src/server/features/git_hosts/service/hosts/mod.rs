//! The hosts' APIs behind one interface. This file picks the one that a connection speaks.

mod client;
mod github;
mod github_app;
mod gitlab;
mod interface;
mod plain;

pub use client::Clients;
use client::{Api, escaped, optional};
use github::GitHub;
use github_app::App;
use gitlab::GitLab;
use interface::HostUser;
pub use interface::{Host, HostStatus, PullRequest, Remote, StatusState, Writer};
use plain::Plain;

use crate::protocol::Secret;
use crate::server::base::{Context, Failure, Result};
use crate::server::features::git_hosts::queries::{connections, repositories};
use crate::server::features::git_hosts::records::{Account, Connection, Kind, Repository};

pub async fn host_of(context: &Context, repository: &Repository) -> Result<Box<dyn Host>> {
    let connection = connections::get(&mut context.store.read(), &repository.connection).await?;
    host(context, &connection, &repository.identifier).await
}

pub async fn host(
    context: &Context,
    connection: &Connection,
    identifier: &str,
) -> Result<Box<dyn Host>> {
    if connection.kind() != Kind::Plain {
        return Ok(writer(context, connection, identifier).await?);
    }
    let token = secret_of(context, connection)?;
    Ok(Box::new(Plain { connection: connection.clone(), identifier: identifier.to_owned(), token }))
}

/// Fails for a plain server.
pub async fn writer(
    context: &Context,
    connection: &Connection,
    identifier: &str,
) -> Result<Box<dyn Writer>> {
    let api = api(context, connection, identifier).await?;
    let (connection, identifier) = (connection.clone(), identifier.to_owned());
    Ok(if connection.kind() == Kind::GitLab {
        Box::new(GitLab::new(api, connection, identifier))
    } else {
        Box::new(GitHub::new(api, connection, identifier))
    })
}

fn secret_of(context: &Context, connection: &Connection) -> Result<Option<Secret>> {
    let unseal = |sealed| context.store.read().unseal(connection.id.as_str(), sealed);
    connection.secret.as_ref().map(unseal).transpose()
}

fn require_api(connection: &Connection) -> Result<()> {
    if connection.kind() == Kind::Plain {
        let name = &connection.name;
        return Err(Failure::invalid(format!("{name} is a plain Git server, which has no API")));
    }
    Ok(())
}

fn api_secret(context: &Context, connection: &Connection) -> Result<Secret> {
    require_api(connection)?;
    secret_of(context, connection)?.ok_or_else(|| {
        Failure::invalid("give `oauth-token-string`, or a GitHub App's `app-id` and `private-key`")
    })
}

async fn api(context: &Context, connection: &Connection, identifier: &str) -> Result<Api> {
    let (clients, secret) = (context.part::<Clients>(), api_secret(context, connection)?);
    match connection.app_id {
        Some(id) => {
            App { clients, connection, id, key: &secret }.installation_api(identifier).await
        }
        None => clients.api(&connection.api_url, secret),
    }
}

/// Asks the host who the connection is there.
pub async fn own_account(context: &Context, connection: &Connection) -> Result<Account> {
    let secret = api_secret(context, connection)?;
    match connection.app_id {
        Some(id) => App { clients: context.part(), connection, id, key: &secret }.account().await,
        None => token_holder(context, connection, secret).await,
    }
}

/// Asks the connection's host whose token this is.
pub async fn token_holder(
    context: &Context,
    connection: &Connection,
    token: Secret,
) -> Result<Account> {
    require_api(connection)?;
    let api = context.part::<Clients>().api(&connection.api_url, token)?;
    Ok(HostUser::account(Some(api.get("/user").await?)))
}

pub async fn account_named(
    context: &Context,
    connection: &Connection,
    name: &str,
) -> Result<Account> {
    // An App may ask about users only as one of its installations.
    let repositories =
        repositories::of_connection(&mut context.store.read(), &connection.id).await?;
    let identifier = repositories.first().map(|first| first.identifier.as_str());
    if connection.app_id.is_some() && identifier.is_none() {
        return Err(Failure::invalid(
            "a GitHub App can look up an account only once a workspace follows one of its repositories",
        ));
    }
    let api = api(context, connection, identifier.unwrap_or_default()).await?;
    let user: Option<HostUser> = if connection.kind() == Kind::GitLab {
        api.list(&format!("/users?username={}", escaped(name))).await?.pop()
    } else {
        optional(api.get(&format!("/users/{}", escaped(name))).await)?
    };
    let unknown = || Failure::invalid(format!("{} has no account {name:.100}", connection.name));
    Ok(HostUser::account(Some(user.ok_or_else(unknown)?)))
}
