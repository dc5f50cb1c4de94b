//! GitHub, and Gitea, whose API follows GitHub's in all but a few places.

use std::collections::BTreeMap;

use async_trait::async_trait;
use reqwest::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::client::{Api, escaped, optional};
use super::interface::{Host, HostStatus, HostUser, Made, PullRequest, Remote, Webhook, Writer};
use crate::protocol::Secret;
use crate::server::base::Result;
use crate::server::features::git_hosts::records::{Account, Connection, Kind, RepositoryFacts};

pub struct GitHub {
    api: Api,
    connection: Connection,
    identifier: String,
}

#[derive(Deserialize)]
struct Pull {
    number: u64,
    title: String,
    html_url: String,
    state: String,
    user: Option<HostUser>,
    head: Side,
    base: Side,
    merged_at: Option<String>,
    /// Until the merge, GitHub names a trial merge here.
    merge_commit_sha: Option<String>,
}

#[derive(Deserialize)]
struct Side {
    sha: String,
    #[serde(rename = "ref")]
    branch: String,
    /// It is missing once a fork is deleted.
    repo: Option<Named>,
}

#[derive(Deserialize, PartialEq)]
struct Named {
    full_name: String,
}

impl From<Pull> for PullRequest {
    fn from(pull: Pull) -> Self {
        let Pull { head, base, .. } = &pull;
        let is_open = pull.state == "open";
        // On Gitea, anyone who can read may open a pull request that has no branch, by pushing to
        // `refs/for/BRANCH`.
        let has_no_branch = is_open && head.branch.starts_with("refs/pull/");
        Self {
            number: pull.number,
            is_fork: head.repo.is_none() || head.repo != base.repo || has_no_branch,
            is_open,
            title: pull.title,
            url: pull.html_url,
            author: HostUser::account(pull.user),
            head: pull.head.sha,
            base_branch: pull.base.branch,
            merge_commit: pull.merged_at.and(pull.merge_commit_sha),
        }
    }
}

impl GitHub {
    pub fn new(api: Api, connection: Connection, identifier: String) -> Self {
        Self { api: api.beneath(&format!("/repos/{identifier}")), connection, identifier }
    }

    fn is_gitea(&self) -> bool {
        self.connection.kind() == Kind::Gitea
    }
}

#[async_trait]
impl Host for GitHub {
    async fn facts(&self) -> Result<RepositoryFacts> {
        #[derive(Deserialize)]
        struct Repository {
            full_name: String,
            default_branch: String,
            private: bool,
            /// Gitea's word for a repository that only its private organization sees.
            #[serde(default)]
            internal: bool,
        }
        let found: Repository = self.api.get("").await?;
        Ok(RepositoryFacts {
            identifier: found.full_name,
            is_public: !found.private && !found.internal,
            default_branch: Some(found.default_branch),
        })
    }

    async fn remote(&self) -> Result<Remote> {
        let login = Some(("x-access-token", &self.api.token));
        Remote::new(&self.connection.url, &format!("{}.git", self.identifier), login)
    }

    fn head_ref(&self, number: u64) -> String {
        format!("refs/pull/{number}/head")
    }

    async fn open_pull_requests(&self) -> Result<Vec<PullRequest>> {
        let pulls: Vec<Pull> = self.api.list("/pulls?state=open").await?;
        Ok(pulls.into_iter().map(Into::into).collect())
    }

    async fn pull_request(&self, number: u64) -> Result<PullRequest> {
        self.api.get::<Pull>(&format!("/pulls/{number}")).await.map(Into::into)
    }

    async fn merged_by(&self, commit: &str) -> Result<Option<PullRequest>> {
        let path = format!("/commits/{}/pull", escaped(commit));
        let pulls: Vec<Pull> = if self.is_gitea() {
            Vec::from_iter(optional(self.api.get::<Pull>(&path).await)?)
        } else {
            self.api.list(&format!("{path}s")).await?
        };
        // GitHub also lists the pull requests of a fork's parent.
        let is_here = |pull: &Pull| {
            let base = pull.base.repo.as_ref();
            base.is_some_and(|base| base.full_name.eq_ignore_ascii_case(&self.identifier))
        };
        let mut pulls = pulls.into_iter().filter(is_here).map(PullRequest::from);
        Ok(pulls.find(|pull| pull.merge_commit.as_deref() == Some(commit)))
    }

    async fn approvals(&self, pull: &PullRequest) -> Result<Vec<Account>> {
        #[derive(Deserialize)]
        struct Review {
            id: u64,
            user: Option<HostUser>,
            state: String,
            commit_id: Option<String>,
            /// Gitea keeps the state of a review that is dismissed.
            #[serde(default)]
            dismissed: bool,
        }
        const VERDICTS: [&str; 4] =
            ["APPROVED", "CHANGES_REQUESTED", "REQUEST_CHANGES", "DISMISSED"];
        let mut reviews: Vec<Review> =
            self.api.list(&format!("/pulls/{}/reviews", pull.number)).await?;
        reviews.sort_by_key(|review| review.id);
        let verdicts =
            reviews.into_iter().filter(|review| VERDICTS.contains(&review.state.as_str()));
        let last_of_each: BTreeMap<_, _> =
            verdicts.filter_map(|review| Some((review.user.as_ref()?.id, review))).collect();
        let stands = |review: &Review| {
            review.state == "APPROVED"
                && !review.dismissed
                && review.commit_id.as_ref() == Some(&pull.head)
        };
        let accounts =
            last_of_each.into_values().filter(stands).map(|it| HostUser::account(it.user));
        Ok(accounts.filter(|account| account.id != pull.author.id).collect())
    }
}

#[async_trait]
impl Writer for GitHub {
    async fn webhooks(&self) -> Result<Vec<Webhook>> {
        #[derive(Deserialize)]
        struct Hook {
            id: u64,
            active: bool,
            config: Value,
        }
        let hooks: Vec<Hook> = self.api.list("/hooks").await?;
        let convert = |Hook { id, active, config }| Webhook {
            id,
            url: config["url"].as_str().unwrap_or_default().to_owned(),
            is_active: active,
        };
        Ok(hooks.into_iter().map(convert).collect())
    }

    async fn add_webhook(&self, url: &str, secret: &Secret) -> Result<u64> {
        let mut hook = if self.is_gitea() {
            // Its `pull_request` would include comments, and so each of Outrider's own.
            let events = ["push", "pull_request_only", "pull_request_sync", "pull_request_review"];
            json!({"type": "gitea", "events": events})
        } else {
            json!({"name": "web", "events": ["push", "pull_request", "pull_request_review"]})
        };
        hook["active"] = json!(true);
        hook["config"] = json!({"url": url, "content_type": "json", "secret": secret});
        self.api.send(Method::POST, "/hooks", hook).await.map(|Made { id }| id)
    }

    async fn remove_webhook(&self, id: u64) -> Result<()> {
        self.api.delete(&format!("/hooks/{id}")).await
    }

    async fn has_status(&self, status: &HostStatus) -> Result<bool> {
        let path = format!("/commits/{}/statuses", escaped(&status.commit));
        let all: Vec<Value> = self.api.list(&path).await?;
        let of_name = all.iter().filter(|found| found["context"] == status.name);
        Ok(of_name.max_by_key(|found| found["id"].as_u64()).is_some_and(|newest| {
            let text = |name: &str| newest[name].as_str().unwrap_or_default();
            newest[if self.is_gitea() { "status" } else { "state" }] == json!(status.state)
                && text("description") == status.description
                && text("target_url") == status.url.as_deref().unwrap_or_default()
        }))
    }

    async fn set_status(&self, status: &HostStatus) -> Result<()> {
        let HostStatus { commit, name, state, description, url } = status;
        let body =
            json!({"context": name, "state": state, "description": description, "target_url": url});
        let path = format!("/statuses/{}", escaped(commit));
        self.api.send(Method::POST, &path, body).await.map(|IgnoredAny| ())
    }

    async fn find_comment(&self, number: u64, marker: &str) -> Result<Option<u64>> {
        #[derive(Deserialize)]
        struct Comment {
            id: u64,
            body: Option<String>,
            user: Option<HostUser>,
            performed_via_github_app: Option<Made>,
        }
        let Connection { app_id, account, .. } = &self.connection;
        let is_own = |comment: &Comment| match app_id {
            Some(app) => comment.performed_via_github_app.as_ref().is_some_and(|it| it.id == *app),
            None => (comment.user.as_ref().zip(account.as_ref()))
                .is_some_and(|(user, own)| user.id.to_string() == own.id),
        };
        let comments: Vec<Comment> = self.api.list(&format!("/issues/{number}/comments")).await?;
        let mut own = comments.into_iter().filter(is_own);
        Ok(own.find(|it| it.body.as_ref().is_some_and(|it| it.starts_with(marker))).map(|it| it.id))
    }

    async fn add_comment(&self, number: u64, text: &str) -> Result<u64> {
        let path = format!("/issues/{number}/comments");
        self.api.send(Method::POST, &path, json!({"body": text})).await.map(|Made { id }| id)
    }

    async fn edit_comment(&self, _: u64, id: u64, text: &str) -> Result<()> {
        let path = format!("/issues/comments/{id}");
        self.api.send(Method::PATCH, &path, json!({"body": text})).await.map(|IgnoredAny| ())
    }
}
