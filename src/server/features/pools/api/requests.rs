//! The changes that a request asks of a pool.

use std::collections::BTreeSet;

use serde::Deserialize;

use crate::dispatch::{DEFAULT_AGENT_JOB, Placement};
use crate::protocol::WorkspaceId;
use crate::server::base::{Failure, ORGANIZATION, ProjectId, Result};
use crate::server::features::pools::records::AgentPool;
use crate::server::http::Tolerated;
use crate::server::http::jsonapi::{Data, Identifier, named};

pub const TOLERATED_IN_POOL: Tolerated =
    Tolerated { any: &["agent-count", "created-at"], only: &[("organization", ORGANIZATION)] };

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Request {
    attributes: Attributes,
    relationships: Relationships,
}

impl Request {
    pub fn apply_to(self, pool: &mut AgentPool) -> Result<()> {
        let Self { attributes: new, relationships } = self;
        if let Some(projects) = relationships.allowed_projects {
            pool.allowed_projects = projects.data.into_iter().map(|project| project.id).collect();
        }
        let replace = |list: &mut BTreeSet<_>, new: Option<Workspaces>| {
            new.into_iter().for_each(|new| *list = new.data.into_iter().map(|w| w.id).collect());
        };
        replace(&mut pool.allowed, relationships.allowed_workspaces);
        replace(&mut pool.excluded, relationships.excluded_workspaces);
        pool.restricted = new.organization_scoped.map_or(pool.restricted, |scoped| !scoped);
        pool.name = new.name.unwrap_or(pool.name.clone());

        let settings = &mut pool.settings;
        settings.max_agents = new.max_agents.unwrap_or(settings.max_agents);
        settings.images = new.images.map_or(settings.images.clone(), Option::unwrap_or_default);
        let old = settings.nomad.take();
        let old = old.as_ref();
        let namespace = new.nomad_namespace.unwrap_or(old.map(|at| at.namespace.clone()));
        let names_a_job = matches!(new.nomad_job, Some(Some(_)));
        if namespace.is_none() && (names_a_job || new.require_identity == Some(true)) {
            let detail = "`nomad-job` and `require-identity` need a `nomad-namespace`";
            return Err(Failure::invalid(detail));
        }
        let job = new.nomad_job.unwrap_or(old.map(|at| at.job.clone()));
        settings.nomad = namespace.map(|namespace| Placement {
            namespace,
            job: job.unwrap_or_else(|| DEFAULT_AGENT_JOB.to_owned()),
            require_identity: new
                .require_identity
                .unwrap_or(old.is_none_or(|at| at.require_identity)),
        });
        Ok(())
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Attributes {
    name: Option<String>,
    organization_scoped: Option<bool>,
    #[serde(deserialize_with = "named")]
    nomad_namespace: Option<Option<String>>,
    #[serde(deserialize_with = "named")]
    nomad_job: Option<Option<String>>,
    require_identity: Option<bool>,
    #[serde(deserialize_with = "named")]
    max_agents: Option<Option<usize>>,
    #[serde(deserialize_with = "named")]
    images: Option<Option<Vec<String>>>,
}

type Workspaces = Data<Vec<Identifier<WorkspaceId>>>;

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Relationships {
    allowed_workspaces: Option<Workspaces>,
    excluded_workspaces: Option<Workspaces>,
    allowed_projects: Option<Data<Vec<Identifier<ProjectId>>>>,
}
