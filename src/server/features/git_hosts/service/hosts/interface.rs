//! What is asked of a Git host, whichever it is.

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::protocol::Secret;
use crate::server::base::{Failure, Result};
use crate::server::features::git_hosts::records::{Account, RepositoryFacts};

/// One repository on its host. An outage or a rate limit is a failure of the kind `Unavailable`.
#[async_trait]
pub trait Host: Send + Sync {
    async fn facts(&self) -> Result<RepositoryFacts>;
    async fn remote(&self) -> Result<Remote>;
    /// The ref under which this repository serves a pull request's head, even that of a fork.
    fn head_ref(&self, number: u64) -> String;
    async fn open_pull_requests(&self) -> Result<Vec<PullRequest>>;
    async fn pull_request(&self, number: u64) -> Result<PullRequest>;
    /// The pull request whose merge made `commit` the tip of its base.
    async fn merged_by(&self, commit: &str) -> Result<Option<PullRequest>>;
    /// Who has approved the pull request's head and stands by that. Its author does not count.
    async fn approvals(&self, pull: &PullRequest) -> Result<Vec<Account>>;
}

/// What Outrider writes to a repository whose host has an API.
#[async_trait]
pub trait Writer: Host {
    async fn webhooks(&self) -> Result<Vec<Webhook>>;
    async fn add_webhook(&self, url: &str, secret: &Secret) -> Result<u64>;
    async fn remove_webhook(&self, id: u64) -> Result<()>;
    /// Whether this is the newest status of its name.
    async fn has_status(&self, status: &HostStatus) -> Result<bool>;
    async fn set_status(&self, status: &HostStatus) -> Result<()>;
    /// The first comment that begins with `marker`, of those that the connection itself wrote.
    async fn find_comment(&self, number: u64, marker: &str) -> Result<Option<u64>>;
    async fn add_comment(&self, number: u64, text: &str) -> Result<u64>;
    async fn edit_comment(&self, number: u64, id: u64, text: &str) -> Result<()>;
}

/// Where Git fetches a repository.
pub struct Remote {
    pub url: Url,
    /// The connection's root. The credential is only for URLs beneath it.
    pub server: Url,
    /// The value of the header `Authorization`.
    pub authorization: Option<Secret>,
}

impl Remote {
    pub(super) fn new(root: &str, path: &str, login: Option<(&str, &Secret)>) -> Result<Self> {
        let server = Url::parse(&format!("{root}/")).map_err(Failure::storage)?;
        let authorization = login.map(|(name, token)| {
            format!("Basic {}", BASE64_STANDARD.encode(format!("{name}:{}", token.expose()))).into()
        });
        Ok(Self { url: server.join(path).map_err(Failure::storage)?, server, authorization })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PullRequest {
    pub number: u64,
    pub title: String,
    pub url: String,
    pub author: Account,
    pub head: String,
    pub base_branch: String,
    /// Its commits may come from someone who cannot push to the repository.
    pub is_fork: bool,
    pub is_open: bool,
    /// It is set only once the pull request is merged.
    pub merge_commit: Option<String>,
}

pub struct Webhook {
    pub id: u64,
    pub url: String,
    pub is_active: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StatusState {
    #[default]
    Pending,
    Success,
    Failure,
}

/// A status as it is sent.
#[derive(Serialize, Deserialize)]
pub struct HostStatus {
    pub commit: String,
    pub name: String,
    pub state: StatusState,
    pub description: String,
    pub url: Option<String>,
}

/// A user, as all three hosts describe one.
#[derive(Deserialize)]
pub(super) struct HostUser {
    pub id: i64,
    /// Gitea sends both of these.
    login: Option<String>,
    username: Option<String>,
}

impl HostUser {
    /// The account of `user`, who is missing if they were deleted.
    pub fn account(user: Option<Self>) -> Account {
        let id = user.as_ref().map(|user| user.id.to_string()).unwrap_or_default();
        Account { id, name: user.and_then(|it| it.login.or(it.username)).unwrap_or_default() }
    }
}

/// Of something that was just made, only the id matters.
#[derive(Deserialize)]
pub(super) struct Made {
    pub id: u64,
}
