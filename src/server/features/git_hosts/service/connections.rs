//! Connects to Git hosts, changes connections and ends them.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use super::checks::{base_url, check_identifier, check_patterns, token};
use super::hosts::own_account;
use super::webhooks::remove_webhook;
use crate::protocol::Secret;
use crate::server::authz::{Action, Principal, Resource, authorize};
use crate::server::base::{
    AuditEntry, ConnectionId, Context, Db, Failure, Result, check_free, check_label,
};
use crate::server::features::git_hosts::queries::{chores, connections, messages, repositories};
use crate::server::features::git_hosts::records::{
    Chore, Connection, Kind, ServiceProvider, Webhooks,
};

const MAX_CONNECTIONS: usize = 100;
const POLL_INTERVALS: std::ops::RangeInclusive<Duration> =
    Duration::from_secs(1)..=Duration::from_secs(24 * 60 * 60);

/// What never changes of a connection, since its token and its linked accounts belong to one host.
pub struct NewConnection {
    pub provider: ServiceProvider,
    pub url: String,
    pub api_url: Option<String>,
}

/// A field that is unset keeps its value, and an inner `None` restores the default.
pub struct ConnectionChanges {
    pub name: Option<String>,
    pub token: Option<Secret>,
    pub app_id: Option<u64>,
    pub private_key: Option<Secret>,
    pub username: Option<Option<String>>,
    pub open_repositories: Option<Vec<String>>,
    /// Terraform Enterprise's way to open all repositories, or to stop doing so.
    pub is_open_to_all: Option<bool>,
    pub webhook_address: Option<Option<String>>,
    pub poll_interval: Option<Option<String>>,
    /// The server's URL, as the caller sees it.
    pub origin: String,
}

pub async fn get_connection(context: &Context, id: &ConnectionId) -> Result<Connection> {
    connections::get(&mut context.store.read(), id).await
}

pub async fn list_connections(context: &Context) -> Result<Vec<Connection>> {
    connections::all(&mut context.store.read()).await
}

pub async fn connect(
    context: &Context,
    principal: &Principal,
    new: NewConnection,
    changes: ConnectionChanges,
) -> Result<Connection> {
    let mut connection = Connection {
        id: ConnectionId::random(),
        name: String::new(),
        provider: new.provider,
        url: base_url("http-url", &new.url)?,
        api_url: String::new(),
        secret: None,
        app_id: None,
        username: None,
        account: None,
        open_repositories: Vec::new(),
        origin: String::new(),
        webhooks: Webhooks::ToOrigin,
        poll_interval: None,
        created_at: Timestamp::now(),
        updated_at: Timestamp::now(),
    };
    // Terraform Enterprise's clients need not give a name.
    connection.name = connection.id.to_string();
    let url = &connection.url;
    connection.api_url = match (new.api_url, connection.kind()) {
        (Some(_), Kind::Plain) => return Err(Failure::invalid("a plain server has no `api-url`")),
        (Some(given), _) => base_url("api-url", &given)?,
        (None, Kind::GitHub) if url == "https://github.com" => "https://api.github.com".to_owned(),
        (None, Kind::GitHub) => format!("{url}/api/v3"),
        (None, Kind::GitLab) => format!("{url}/api/v4"),
        (None, Kind::Gitea) => format!("{url}/api/v1"),
        (None, Kind::Plain) => String::new(),
    };
    save(context, principal, None, connection, changes).await
}

pub async fn update_connection(
    context: &Context,
    principal: &Principal,
    old: Connection,
    changes: ConnectionChanges,
) -> Result<Connection> {
    save(context, principal, Some(old.updated_at), old, changes).await
}

/// `revision` is when the connection had last been changed, unless it is new.
async fn save(
    context: &Context,
    principal: &Principal,
    revision: Option<Timestamp>,
    mut connection: Connection,
    changes: ConnectionChanges,
) -> Result<Connection> {
    authorize(principal, Action::ManageGitConnections, Resource::Site)?;
    let has_new_secret = take_credential(&context.store.read(), &mut connection, &changes)?;
    take_settings(&mut connection, changes)?;
    if connection.kind() != Kind::Plain && (has_new_secret || revision.is_none()) {
        let account = own_account(context, &connection).await.map_err(|failure| {
            Failure::invalid(format!("cannot sign in to {}: {failure}", connection.url))
        })?;
        connection.account = Some(account);
    }

    let mut db = context.store.write().await?;
    connections::hold(&mut db).await?;
    let all = connections::all(&mut db).await?;
    let (own, others): (Vec<_>, Vec<_>) = all.iter().partition(|it| it.id == connection.id);
    if own.first().map(|stored| stored.updated_at) != revision {
        return Err(Failure::conflict("somebody has changed the connection meanwhile; try again"));
    }
    check_free(&connection.name, None, others.iter().map(|other| other.name.as_str()))?;
    if others.len() >= MAX_CONNECTIONS {
        let detail = format!("there are {MAX_CONNECTIONS} Git connections, which is the limit");
        return Err(Failure::invalid(detail));
    }
    connection.updated_at = Timestamp::now();
    connections::save(&mut db, &connection).await?;
    // What failed with the old token or address is tried again at once.
    for repository in repositories::of_connection(&mut db, &connection.id).await? {
        for chore in [Chore::Look, Chore::Send] {
            chores::want(&mut db, &repository.id, chore).await?;
        }
        messages::hasten(&mut db, &repository.id).await?;
    }
    let what = if revision.is_some() { "git-connection.update" } else { "git-connection.create" };
    let details = json!({
        "name": connection.name,
        "url": connection.url,
        "new-credential": has_new_secret,
        "open-repositories": connection.open_repositories,
        "webhook-address": connection.webhook_address(),
    });
    db.audit(principal, AuditEntry::new(what, &connection.id, details)).await?;
    db.commit().await.map(|()| connection)
}

/// Returns whether `changes` have a credential.
fn take_credential(
    db: &Db,
    connection: &mut Connection,
    changes: &ConnectionChanges,
) -> Result<bool> {
    let app = changes.app_id.or(connection.app_id).filter(|_| connection.kind() == Kind::GitHub);
    let (secret, app_id) = match (&changes.token, &changes.private_key) {
        (None, None) if changes.app_id.is_none_or(|id| Some(id) == connection.app_id) => {
            return Ok(false);
        }
        (Some(given), None) if changes.app_id.is_none() => (token(given)?, None),
        (None, Some(key)) if app.is_some() => (key.clone(), app),
        _ => {
            return Err(Failure::invalid(
                "give either a token, or for GitHub an App's `app-id` with its `private-key`",
            ));
        }
    };
    (connection.secret, connection.app_id) =
        (Some(db.seal(connection.id.as_str(), &secret)), app_id);
    Ok(true)
}

fn take_settings(connection: &mut Connection, changes: ConnectionChanges) -> Result<()> {
    let is_plain = connection.kind() == Kind::Plain;
    connection.origin = changes.origin;
    if let Some(name) = changes.name {
        check_label("a connection's `name`", &name)?;
        connection.name = name;
    }
    if let Some(name) = changes.username {
        name.iter().try_for_each(|name| check_label("`username`", name))?;
        if name.as_ref().is_some_and(|name| !is_plain || name.contains(':')) {
            return Err(Failure::invalid(
                "`username` is only for a plain server, and has no colon",
            ));
        }
        connection.username = name;
    }
    let was_open_to_all = connection.is_open_to_all();
    if let Some(patterns) = changes.open_repositories {
        check_patterns("open-repositories", &patterns)?;
        for pattern in &patterns {
            check_identifier(
                &pattern.strip_suffix('*').map_or(pattern.clone(), |it| format!("{it}x")),
            )
            .map_err(|_| Failure::invalid("an open repository is a path that may end in `*`"))?;
        }
        connection.open_repositories = patterns;
    }
    match changes.is_open_to_all.filter(|is_open| *is_open != was_open_to_all) {
        Some(true) => connection.open_repositories = vec!["*".to_owned()],
        Some(false) => connection.open_repositories.retain(|pattern| pattern != "*"),
        None => {}
    }
    if let Some(address) = changes.webhook_address {
        connection.webhooks = match address.as_deref() {
            None => Webhooks::ToOrigin,
            Some("off") => Webhooks::Off,
            Some(_) if is_plain => return Err(Failure::invalid("a plain server has no webhooks")),
            Some(address) => Webhooks::To(base_url("webhook-address", address)?),
        };
    }
    if let Some(interval) = changes.poll_interval {
        let parse = |text: String| {
            let interval = humantime::parse_duration(text.trim()).ok();
            (interval.filter(|interval| POLL_INTERVALS.contains(interval)))
                .ok_or_else(|| Failure::invalid("`poll-interval` is a duration from 1s to 24h"))
        };
        connection.poll_interval = interval.map(parse).transpose()?;
    }
    Ok(())
}

pub async fn disconnect(context: &Context, principal: &Principal, id: &ConnectionId) -> Result<()> {
    authorize(principal, Action::ManageGitConnections, Resource::Site)?;
    let mut db = context.store.write().await?;
    connections::hold(&mut db).await?;
    let connection = connections::get(&mut db, id).await?;
    let left = repositories::of_connection(&mut db, id).await?;
    for repository in &left {
        repositories::hold(&mut db, &repository.id).await?;
        if let Some(workspace) = db.workspaces_of_repository(&repository.id).await?.first() {
            return Err(Failure::conflict(format!(
                "the workspace {} follows {} through this connection; first run `outrider \
                 workspace update --repo '' {}`",
                workspace.name,
                repository.identifier,
                workspace.as_argument()
            )));
        }
        if repositories::is_followed(&mut db, &repository.id).await? {
            return Err(Failure::conflict(format!(
                "a module follows {} through this connection; find it with `outrider module \
                 list`, and first run `outrider module disconnect`",
                repository.identifier
            )));
        }
    }
    connections::delete(&mut db, id).await?;
    let details = json!({"name": connection.name, "url": connection.url});
    db.audit(principal, AuditEntry::new("git-connection.delete", id, details)).await?;
    db.commit().await?;
    // These have lost their last workspace so lately that no look has released them yet.
    for repository in &left {
        remove_webhook(context, &connection, repository).await;
    }
    Ok(())
}
