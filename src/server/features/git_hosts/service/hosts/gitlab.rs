//! GitLab, whose merge requests are called pull requests everywhere else in Outrider.

use async_trait::async_trait;
use jiff::Timestamp;
use reqwest::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::client::{Api, escaped, optional};
use super::interface::{
    Host, HostStatus, HostUser, Made, PullRequest, Remote, StatusState, Webhook, Writer,
};
use crate::protocol::Secret;
use crate::server::base::Result;
use crate::server::features::git_hosts::records::{Account, Connection, RepositoryFacts};

pub struct GitLab {
    api: Api,
    connection: Connection,
    identifier: String,
}

#[derive(Deserialize)]
struct MergeRequest {
    iid: u64,
    title: String,
    web_url: String,
    state: String,
    author: Option<HostUser>,
    /// It is missing until GitLab has prepared a new merge request.
    sha: Option<String>,
    target_branch: String,
    source_project_id: Option<u64>,
    target_project_id: u64,
    merge_commit_sha: Option<String>,
    squash_commit_sha: Option<String>,
}

#[derive(Deserialize)]
struct Note {
    id: u64,
    body: String,
    author: Option<HostUser>,
    system: bool,
    created_at: Timestamp,
}

impl Note {
    fn is_by(&self, account: &Account) -> bool {
        self.author.as_ref().is_some_and(|author| author.id.to_string() == account.id)
    }
}

impl From<MergeRequest> for PullRequest {
    fn from(request: MergeRequest) -> Self {
        // A fast-forward makes no merge commit.
        let tip = request.merge_commit_sha.or(request.squash_commit_sha).or(request.sha.clone());
        Self {
            number: request.iid,
            title: request.title,
            url: request.web_url,
            author: HostUser::account(request.author),
            head: request.sha.unwrap_or_default(),
            base_branch: request.target_branch,
            is_fork: request.source_project_id != Some(request.target_project_id),
            is_open: matches!(request.state.as_str(), "opened" | "locked"),
            merge_commit: tip.filter(|_| request.state == "merged"),
        }
    }
}

fn state_name(state: StatusState) -> &'static str {
    match state {
        StatusState::Pending => "pending",
        StatusState::Success => "success",
        StatusState::Failure => "failed",
    }
}

impl GitLab {
    pub fn new(api: Api, connection: Connection, identifier: String) -> Self {
        let api = api.beneath(&format!("/projects/{}", escaped(&identifier)));
        Self { api, connection, identifier }
    }

    async fn notes(&self, number: u64) -> Result<Vec<Note>> {
        self.api.list(&format!("/merge_requests/{number}/notes?sort=asc")).await
    }
}

#[async_trait]
impl Host for GitLab {
    async fn facts(&self) -> Result<RepositoryFacts> {
        #[derive(Deserialize)]
        struct Project {
            path_with_namespace: String,
            default_branch: Option<String>,
            visibility: Option<String>,
        }
        let found: Project = self.api.get("").await?;
        Ok(RepositoryFacts {
            identifier: found.path_with_namespace,
            // Anyone who can sign in reads an `internal` project.
            is_public: found.visibility.as_deref() != Some("private"),
            default_branch: found.default_branch,
        })
    }

    async fn remote(&self) -> Result<Remote> {
        let login = Some(("oauth2", &self.api.token));
        Remote::new(&self.connection.url, &format!("{}.git", self.identifier), login)
    }

    fn head_ref(&self, number: u64) -> String {
        format!("refs/merge-requests/{number}/head")
    }

    async fn open_pull_requests(&self) -> Result<Vec<PullRequest>> {
        let requests: Vec<MergeRequest> = self.api.list("/merge_requests?state=opened").await?;
        Ok(requests.into_iter().filter(|it| it.sha.is_some()).map(Into::into).collect())
    }

    async fn pull_request(&self, number: u64) -> Result<PullRequest> {
        self.api.get::<MergeRequest>(&format!("/merge_requests/{number}")).await.map(Into::into)
    }

    async fn merged_by(&self, commit: &str) -> Result<Option<PullRequest>> {
        let path = format!("/repository/commits/{}/merge_requests", escaped(commit));
        let requests: Vec<MergeRequest> = self.api.list(&path).await?;
        let mut pulls = requests.into_iter().map(PullRequest::from);
        Ok(pulls.find(|pull| pull.merge_commit.as_deref() == Some(commit)))
    }

    /// An approval names no commit, and by default outlasts a push. So it counts only if its note is
    /// newer than the push of the head.
    async fn approvals(&self, pull: &PullRequest) -> Result<Vec<Account>> {
        #[derive(Deserialize)]
        struct Approvals {
            approved_by: Vec<Approver>,
        }
        #[derive(Deserialize)]
        struct Approver {
            user: Option<HostUser>,
        }
        #[derive(Deserialize)]
        struct Version {
            id: u64,
            head_commit_sha: Option<String>,
            created_at: Timestamp,
        }
        let path = format!("/merge_requests/{}", pull.number);
        let Approvals { approved_by } = self.api.get(&format!("{path}/approvals")).await?;
        if approved_by.is_empty() {
            return Ok(Vec::new());
        }
        let notes = self.notes(pull.number).await?;
        let mut versions: Vec<Version> = self.api.list(&format!("{path}/versions")).await?;
        versions.sort_by_key(|version| std::cmp::Reverse(version.id));
        let of_head =
            versions.iter().take_while(|it| it.head_commit_sha.as_ref() == Some(&pull.head));
        let Some(pushed_at) = of_head.map(|it| it.created_at).min() else { return Ok(Vec::new()) };
        let is_current = |account: &Account| {
            let mut approvals =
                notes.iter().filter(|it| it.system && it.body == "approved this merge request");
            approvals.any(|note| note.is_by(account) && note.created_at > pushed_at)
        };
        let accounts = approved_by.into_iter().map(|approver| HostUser::account(approver.user));
        Ok(accounts.filter(|account| account.id != pull.author.id && is_current(account)).collect())
    }
}

#[async_trait]
impl Writer for GitLab {
    async fn webhooks(&self) -> Result<Vec<Webhook>> {
        #[derive(Deserialize)]
        struct Hook {
            id: u64,
            url: String,
            alert_status: Option<String>,
        }
        let hooks: Vec<Hook> = self.api.list("/hooks").await?;
        let convert = |Hook { id, url, alert_status }| Webhook {
            id,
            url,
            is_active: alert_status.as_deref() != Some("disabled"),
        };
        Ok(hooks.into_iter().map(convert).collect())
    }

    async fn add_webhook(&self, url: &str, secret: &Secret) -> Result<u64> {
        let hook = json!({
            "url": url, "token": secret,
            "push_events": true, "tag_push_events": true, "merge_requests_events": true,
        });
        self.api.send(Method::POST, "/hooks", hook).await.map(|Made { id }| id)
    }

    async fn remove_webhook(&self, id: u64) -> Result<()> {
        self.api.delete(&format!("/hooks/{id}")).await
    }

    async fn has_status(&self, status: &HostStatus) -> Result<bool> {
        let (commit, name) = (escaped(&status.commit), escaped(&status.name));
        let path = format!("/repository/commits/{commit}/statuses?name={name}");
        let all: Vec<Value> = self.api.list(&path).await?;
        Ok(all.iter().max_by_key(|found| found["id"].as_u64()).is_some_and(|newest| {
            newest["status"] == state_name(status.state)
                && newest["description"] == status.description
                && newest["target_url"].as_str() == status.url.as_deref()
        }))
    }

    /// The status joins the commit's newest pipeline, or else begins one on a branch that has it.
    async fn set_status(&self, status: &HostStatus) -> Result<()> {
        let HostStatus { commit, name, state, description, url } = status;
        let mut body =
            json!({"name": name, "state": state_name(*state), "description": description});
        if let Some(url) = url {
            body["target_url"] = json!(url);
        }
        let path = format!("/statuses/{}", escaped(commit));
        let mut sent =
            optional(self.api.send::<IgnoredAny>(Method::POST, &path, body.clone()).await);
        // No branch has a fork's commit, and then GitLab wants some name for the pipeline's ref.
        if let Ok(None) = sent {
            body["ref"] = json!(commit);
            sent = self.api.send(Method::POST, &path, body).await.map(Some);
        }
        match sent {
            // GitLab refuses to change the words of a status that stays pending.
            Err(failure) if failure.detail.contains("Cannot transition status") => Ok(()),
            sent => sent.map(drop),
        }
    }

    async fn find_comment(&self, number: u64, marker: &str) -> Result<Option<u64>> {
        let Some(own) = &self.connection.account else { return Ok(None) };
        let mut notes = self.notes(number).await?.into_iter();
        Ok(notes.find(|note| note.is_by(own) && note.body.starts_with(marker)).map(|note| note.id))
    }

    async fn add_comment(&self, number: u64, text: &str) -> Result<u64> {
        let path = format!("/merge_requests/{number}/notes");
        self.api.send(Method::POST, &path, json!({"body": text})).await.map(|Made { id }| id)
    }

    async fn edit_comment(&self, number: u64, id: u64, text: &str) -> Result<()> {
        let path = format!("/merge_requests/{number}/notes/{id}");
        self.api.send(Method::PUT, &path, json!({"body": text})).await.map(|IgnoredAny| ())
    }
}
