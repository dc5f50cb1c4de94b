//! A pull request's plans, and a configuration's origin, as the API shows them.

use serde::Serialize;

use super::service::PullPlan;
use crate::server::base::ConfigurationId;
use crate::server::http::jsonapi::Resource;
use crate::server::model::{PullLink, Revision};

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct PlanAttributes {
    workspace_name: String,
    pull_request: PullLink,
    is_fork: bool,
    outcome: String,
    is_allowable: bool,
}

pub fn plan_resource(it: &PullPlan) -> Resource<PlanAttributes> {
    let attributes = PlanAttributes {
        workspace_name: it.workspace.name.clone(),
        pull_request: it.pull.link.clone(),
        is_fork: it.pull.is_fork,
        outcome: it.standing.words.clone(),
        is_allowable: it.waits(),
    };
    Resource::new("git-plans", format!("{}-{}", it.plan.update, it.workspace.id), attributes)
        .link("workspace", "workspaces", &it.workspace.id)
        .link_optional("run", "runs", it.plan.run())
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct IngressAttributes {
    identifier: String,
    branch: String,
    commit_sha: String,
    is_pull_request: bool,
    pull_request_number: Option<u64>,
    pull_request_title: Option<String>,
    pull_request_url: Option<String>,
}

pub fn ingress_resource(id: &ConfigurationId, revision: Revision) -> Resource<IngressAttributes> {
    let pull = revision.pull_request;
    let attributes = IngressAttributes {
        identifier: revision.repository,
        branch: revision.branch,
        commit_sha: revision.commit,
        is_pull_request: revision.position.is_none(),
        pull_request_number: pull.as_ref().map(|pull| pull.number),
        pull_request_title: pull.as_ref().map(|pull| pull.title.clone()),
        pull_request_url: pull.and_then(|pull| pull.url),
    };
    Resource::new("ingress-attributes", id.as_str().replacen("cv-", "ia-", 1), attributes)
}
