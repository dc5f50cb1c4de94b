//! Connections, repositories and linked accounts as the API shows them, which is never with a secret.
//!
//! To Terraform Enterprise's clients, a connection is an OAuth client that has one OAuth token.

use jiff::Timestamp;
use serde::Serialize;

use super::records::{Connection, Kind, LinkedAccount, ServiceProvider, Webhooks};
use super::service::Standing;
use crate::server::http::jsonapi::Resource;

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct ClientAttributes {
    name: String,
    kind: Kind,
    service_provider: ServiceProvider,
    service_provider_display_name: &'static str,
    http_url: String,
    api_url: String,
    account: Option<String>,
    app_id: Option<u64>,
    username: Option<String>,
    open_repositories: Vec<String>,
    organization_scoped: bool,
    webhook_address: Option<String>,
    poll_interval: Option<String>,
    created_at: Timestamp,
}

pub fn client_resource(connection: &Connection) -> Resource<ClientAttributes> {
    let attributes = ClientAttributes {
        name: connection.name.clone(),
        kind: connection.kind(),
        service_provider: connection.provider,
        service_provider_display_name: match connection.kind() {
            Kind::Gitea => "Gitea",
            Kind::GitHub => "GitHub",
            Kind::GitLab => "GitLab",
            Kind::Plain => "Git",
        },
        http_url: connection.url.clone(),
        api_url: connection.api_url.clone(),
        account: connection.account.as_ref().map(|account| account.name.clone()),
        app_id: connection.app_id,
        username: connection.username.clone(),
        open_repositories: connection.open_repositories.clone(),
        organization_scoped: connection.is_open_to_all(),
        webhook_address: match &connection.webhooks {
            Webhooks::ToOrigin => None,
            Webhooks::To(address) => Some(address.clone()),
            Webhooks::Off => Some("off".to_owned()),
        },
        poll_interval: connection
            .poll_interval
            .map(|it| humantime::format_duration(it).to_string()),
        created_at: connection.created_at,
    };
    Resource::new("oauth-clients", &connection.id, attributes).in_organization().link_many(
        "oauth-tokens",
        "oauth-tokens",
        [connection.id.token_id()],
    )
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct TokenAttributes {
    service_provider_user: String,
    has_ssh_key: bool,
    created_at: Timestamp,
}

pub fn token_resource(connection: &Connection) -> Resource<TokenAttributes> {
    let user = connection.account.as_ref().map(|account| account.name.clone());
    let attributes = TokenAttributes {
        service_provider_user: user.unwrap_or_default(),
        has_ssh_key: false,
        created_at: connection.created_at,
    };
    let resource = Resource::new("oauth-tokens", connection.id.token_id(), attributes);
    resource.link("oauth-client", "oauth-clients", &connection.id)
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct RepositoryAttributes {
    connection: String,
    identifier: String,
    public: bool,
    default_branch: Option<String>,
    has_webhook: bool,
    /// It is null until the host has been asked for the three above.
    checked_at: Option<Timestamp>,
    problems: Vec<String>,
}

pub fn repository_resource(standing: &Standing) -> Resource<RepositoryAttributes> {
    let Standing { repository, connection_name, problems } = standing;
    let attributes = RepositoryAttributes {
        connection: connection_name.clone(),
        identifier: repository.identifier.clone(),
        public: repository.facts.is_public,
        default_branch: repository.facts.default_branch.clone(),
        has_webhook: repository.webhook.is_some(),
        checked_at: repository.checked_at,
        problems: problems.clone(),
    };
    let resource = Resource::new("repositories", &repository.id, attributes);
    resource.link("oauth-client", "oauth-clients", &repository.connection)
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct AccountAttributes {
    user: String,
    account: String,
    account_id: String,
    created_at: Timestamp,
}

/// A user has one account on a connection, so the link has the user's id.
pub fn account_resource(link: &LinkedAccount) -> Resource<AccountAttributes> {
    let attributes = AccountAttributes {
        user: link.user_name.clone(),
        account: link.account.name.clone(),
        account_id: link.account.id.clone(),
        created_at: link.created_at,
    };
    Resource::new("linked-accounts", &link.user, attributes)
}
