//! The flags of `outrider workspace` that are about its repository.

use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use serde_json::{Value, json};

use super::git::vcs_repo;
use super::values::items;
use crate::client::{Api, Resource};
use crate::problem::{Problem, Result};

/// The server takes a moment to register a new repository's webhook.
const WAIT_FOR_WEBHOOK: ConstantBuilder =
    ConstantBuilder::new().with_delay(Duration::from_millis(100)).with_max_times(100);

#[derive(Debug, clap::Args)]
pub struct RepositoryFlags {
    /// The repository whose pull requests it plans and whose merges it runs
    #[arg(long, value_name = "CONNECTION:OWNER/REPO")]
    repo: Option<String>,
    /// The branch to follow [default: the repository's default branch]
    #[arg(long)]
    branch: Option<String>,
    /// Fetch the repository's submodules
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    submodules: Option<bool>,
    /// More files whose changes affect it, as globs from the repository's root
    #[arg(long, value_name = "GLOB,…")]
    trigger_patterns: Option<String>,
    /// Plan the pull requests that affect it (the default)
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    plan_pull_requests: Option<bool>,
    /// Plan a branch's pull request only after consent, as a fork's
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    branches_need_consent: Option<bool>,
    /// Show plans in comments even if the repository is public
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    plans_in_public_comments: Option<bool>,
}

impl RepositoryFlags {
    /// Adds what the flags give to a workspace's `attributes`.
    pub async fn add_to(
        &self,
        api: &Api,
        old: Option<&Resource>,
        attributes: &mut Value,
    ) -> Result<()> {
        let has_repository = old.is_some_and(|old| old.attributes["vcs-repo"].is_object());
        let details =
            [("branch", json!(self.branch)), ("ingress-submodules", json!(self.submodules))];
        let details: Vec<_> = details.into_iter().filter(|(_, value)| !value.is_null()).collect();
        match self.repo.as_deref() {
            Some("") if details.is_empty() => attributes["vcs-repo"] = Value::Null,
            Some(repo) if !repo.is_empty() => {
                attributes["vcs-repo"] = vcs_repo(api, repo, None).await?
            }
            None if details.is_empty() || has_repository => {}
            _ => {
                return Err(Problem::new("--branch and --submodules are about a repository")
                    .hint("name one with --repo"));
            }
        }
        for (name, value) in details {
            attributes["vcs-repo"][name] = value;
        }
        for (name, value) in [
            ("trigger-patterns", json!(self.trigger_patterns.as_deref().map(items))),
            ("speculative-enabled", json!(self.plan_pull_requests)),
            ("branches-need-consent", json!(self.branches_need_consent)),
            ("plans-in-public-comments", json!(self.plans_in_public_comments)),
        ] {
            if !value.is_null() {
                attributes[name] = value;
            }
        }
        Ok(())
    }

    /// Warns of what is wrong with the repository that was just chosen.
    pub async fn warn_of_problems(&self, api: &Api, workspace: &Resource) {
        if self.repo.as_deref().is_none_or(str::is_empty) {
            return;
        }
        let checked = || async {
            let found = standing(api, workspace).await;
            let is_unchecked =
                |it: &Resource| it.text("checked-at").is_empty() && problems(it).is_empty();
            if found.as_ref().is_some_and(is_unchecked) { Err(()) } else { Ok(found) }
        };
        if let Ok(Some(repository)) = checked.retry(WAIT_FOR_WEBHOOK).await {
            for problem in problems(&repository) {
                tracing::warn!("{}: the server {problem}", repository.text("identifier"));
            }
        }
    }
}

async fn standing(api: &Api, workspace: &Resource) -> Option<Resource> {
    api.read(&["workspaces", &workspace.id, "repository"]).await.ok()
}

fn problems(repository: &Resource) -> Vec<&str> {
    let problems = repository.attributes["problems"].as_array().into_iter().flatten();
    problems.filter_map(Value::as_str).collect()
}

/// Adds the repository, as `--repo` takes it, and its problems to what `workspace show` prints.
pub async fn describe(api: &Api, workspace: &Resource, shown: &mut Value) {
    if workspace.attributes["vcs-repo"].is_object()
        && let Some(found) = standing(api, workspace).await
    {
        shown["repo"] = json!(format!("{}:{}", found.text("connection"), found.text("identifier")));
        shown["repo-problems"] = json!(problems(&found));
    }
}
