//! A pool as the API shows it.

use serde_json::{Value, json};

use super::records::AgentPool;
use super::service;
use crate::server::authz::{Principal, readable_workspaces};
use crate::server::base::{Context, ORGANIZATION, Result};
use crate::server::http::jsonapi::link;
use crate::server::model::{JobRecord, JobStage, Workspace};

/// What a pool's document tells besides the pool itself.
pub struct View {
    /// Only those that the caller may read are shown.
    workspaces: Vec<Workspace>,
    jobs: Vec<JobRecord>,
    default_is_local: bool,
}

impl View {
    pub async fn of(context: &Context, principal: &Principal, organization: &str) -> Result<Self> {
        Ok(Self {
            workspaces: readable_workspaces(context, principal, organization).await?,
            jobs: service::open_jobs(context).await?,
            default_is_local: context.fleets.local.is_some(),
        })
    }

    fn links(&self, wanted: impl Fn(&Workspace) -> bool) -> Value {
        let links = self.workspaces.iter().filter(|workspace| wanted(workspace));
        let links = links.map(|workspace| json!({"type": "workspaces", "id": workspace.id}));
        json!({"data": Value::from_iter(links)})
    }

    pub fn resource(&self, pool: &AgentPool) -> Value {
        let nomad = pool.settings.nomad.as_ref();
        let driver = match nomad {
            Some(_) => "nomad",
            None if pool.is_default() && self.default_is_local => "local",
            None => "none",
        };
        let has_agent = |job: &&JobRecord| job.pool == pool.id && job.stage != JobStage::Waiting;
        json!({
            "type": "agent-pools",
            "id": pool.id,
            "attributes": {
                "name": pool.name,
                "created-at": pool.created_at,
                "organization-scoped": !pool.restricted,
                "agent-count": self.jobs.iter().filter(has_agent).count(),
                "driver": driver,
                "nomad-namespace": nomad.map(|at| &at.namespace),
                "nomad-job": nomad.map(|at| &at.job),
                "require-identity": nomad.is_some_and(|at| at.require_identity),
                "max-agents": pool.settings.cap(),
                "images": pool.settings.images,
            },
            "relationships": {
                "organization": link("organizations", ORGANIZATION),
                "workspaces": self.links(|each| each.settings.execution.pool_id() == pool.id),
                "allowed-workspaces": self.links(|each| pool.allowed.contains(&each.id)),
                "excluded-workspaces": self.links(|each| pool.excluded.contains(&each.id)),
            },
        })
    }
}
