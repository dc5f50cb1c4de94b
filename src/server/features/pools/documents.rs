//! A pool as the API shows it.

use jiff::Timestamp;
use serde::Serialize;

use super::records::AgentPool;
use super::service;
use crate::checks::Finding;
use crate::protocol::WorkspaceId;
use crate::server::authz::Principal;
use crate::server::base::{Context, PoolId, Result};
use crate::server::http::jsonapi::Resource;
use crate::server::model::{JobRecord, JobStage};

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct PoolAttributes {
    name: String,
    created_at: Option<Timestamp>,
    organization_scoped: bool,
    agent_count: usize,
    driver: &'static str,
    nomad_namespace: Option<String>,
    nomad_job: Option<String>,
    require_identity: bool,
    max_agents: Option<usize>,
    images: Vec<String>,
}

/// The workspaces and jobs that pools' documents mention, read once for a whole list.
pub struct View {
    /// The id and the pool of each workspace that the caller may read.
    workspaces: Vec<(WorkspaceId, PoolId)>,
    jobs: Vec<JobRecord>,
    default_is_local: bool,
}

impl View {
    pub async fn of(context: &Context, principal: &Principal) -> Result<Self> {
        Ok(Self {
            workspaces: service::readable_assignments(context, principal).await?,
            jobs: service::open_jobs(context).await?,
            default_is_local: context.fleets.local.is_some(),
        })
    }

    fn workspace_ids(
        &self,
        is_wanted: impl Fn(&WorkspaceId, &PoolId) -> bool,
    ) -> Vec<&WorkspaceId> {
        self.workspaces.iter().filter(|(id, pool)| is_wanted(id, pool)).map(|(id, _)| id).collect()
    }

    pub fn resource(&self, pool: &AgentPool) -> Resource<PoolAttributes> {
        let nomad = pool.settings.nomad.as_ref();
        let driver = match nomad {
            Some(_) => "nomad",
            None if pool.is_default() && self.default_is_local => "local",
            None => "none",
        };
        let has_agent = |job: &&JobRecord| job.pool == pool.id && job.stage != JobStage::Waiting;
        let attributes = PoolAttributes {
            name: pool.name.clone(),
            created_at: pool.created_at,
            organization_scoped: !pool.restricted,
            agent_count: self.jobs.iter().filter(has_agent).count(),
            driver,
            nomad_namespace: nomad.map(|at| at.namespace.clone()),
            nomad_job: nomad.map(|at| at.job.clone()),
            require_identity: nomad.is_some_and(|at| at.require_identity),
            max_agents: pool.settings.cap(),
            images: pool.settings.images.clone(),
        };
        let users = self.workspace_ids(|_, used| *used == pool.id);
        let allowed = self.workspace_ids(|id, _| pool.allowed.contains(id));
        let excluded = self.workspace_ids(|id, _| pool.excluded.contains(id));
        Resource::new("agent-pools", &pool.id, attributes)
            .in_organization()
            .link_many("workspaces", "workspaces", users)
            .link_many("allowed-workspaces", "workspaces", allowed)
            .link_many("allowed-projects", "projects", &pool.allowed_projects)
            .link_many("excluded-workspaces", "workspaces", excluded)
    }
}

pub async fn pool_resource(
    context: &Context,
    principal: &Principal,
    pool: &AgentPool,
) -> Result<Resource<PoolAttributes>> {
    Ok(View::of(context, principal).await?.resource(pool))
}

#[derive(Serialize)]
pub struct FindingAttributes {
    verdict: &'static str,
    message: String,
}

pub fn finding_resource((index, finding): (usize, &Finding)) -> Resource<FindingAttributes> {
    let (verdict, message) = finding.in_words();
    Resource::new("checks", index + 1, FindingAttributes { verdict, message })
}
