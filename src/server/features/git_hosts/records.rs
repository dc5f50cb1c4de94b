//! Connections, repositories and linked accounts, as they are stored.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::server::base::{ConnectionId, RepositoryId, Sealed, UserId};

/// The API that a host speaks.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Gitea,
    GitHub,
    GitLab,
    /// None but Git's own.
    Plain,
}

/// A kind as Terraform Enterprise's API spells it, which is kept for the clients that read it back.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ServiceProvider {
    Gitea,
    Github,
    GithubEnterprise,
    #[serde(alias = "gitlab")]
    GitlabHosted,
    GitlabCommunityEdition,
    GitlabEnterpriseEdition,
    Plain,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Connection {
    pub id: ConnectionId,
    pub name: String,
    pub provider: ServiceProvider,
    /// Neither URL ends with a slash.
    pub url: String,
    pub api_url: String,
    /// The token, or a GitHub App's private key. A plain server may need none.
    pub secret: Option<Sealed>,
    pub app_id: Option<u64>,
    /// The name that goes with the token on a plain server.
    pub username: Option<String>,
    /// Who the token or the App is on the host.
    pub account: Option<Account>,
    /// Patterns of the repositories that a workspace's admin may choose without an operator.
    pub open_repositories: Vec<String>,
    /// The server's URL as the operator saw it, for links.
    pub origin: String,
    pub webhooks: Webhooks,
    pub poll_interval: Option<Duration>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

/// Where a host is told to send its events.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Webhooks {
    ToOrigin,
    To(String),
    Off,
}

impl Connection {
    pub fn kind(&self) -> Kind {
        use ServiceProvider::*;
        match self.provider {
            Gitea => Kind::Gitea,
            Github | GithubEnterprise => Kind::GitHub,
            GitlabHosted | GitlabCommunityEdition | GitlabEnterpriseEdition => Kind::GitLab,
            Plain => Kind::Plain,
        }
    }

    /// The server's URL as the host reaches it, unless the host is only polled.
    pub fn webhook_address(&self) -> Option<&str> {
        match &self.webhooks {
            _ if self.kind() == Kind::Plain => None,
            Webhooks::ToOrigin => Some(&self.origin),
            Webhooks::To(address) => Some(address),
            Webhooks::Off => None,
        }
    }

    pub fn is_open_to_all(&self) -> bool {
        self.open_repositories.iter().any(|pattern| pattern == "*")
    }
}

/// Somebody on a host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Account {
    /// It outlasts a change of name, and is never given to another.
    pub id: String,
    pub name: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LinkedAccount {
    pub connection: ConnectionId,
    pub account: Account,
    pub user: UserId,
    pub user_name: String,
    pub created_at: Timestamp,
}

/// A repository that some workspace follows. Once it exists, only the replica that has the turn to
/// look at it changes it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Repository {
    pub id: RepositoryId,
    pub connection: ConnectionId,
    pub identifier: String,
    pub facts: RepositoryFacts,
    pub webhook_secret: Sealed,
    /// The host's id of the webhook that has this secret, or else why there is none.
    pub webhook: Option<u64>,
    pub webhook_problem: Option<String>,
    /// When the facts and the webhook were last compared with the host's.
    pub checked_at: Option<Timestamp>,
    /// Why the last look failed, and since when looks have been failing.
    pub problem: Option<(String, Timestamp)>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RepositoryFacts {
    /// The identifier as the host spells it.
    pub identifier: String,
    pub is_public: bool,
    /// A plain server tells it only through Git.
    pub default_branch: Option<String>,
}

/// The work on a repository that one replica does at a time.
#[derive(Clone, Copy, Debug, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Chore {
    Look,
    Send,
}
