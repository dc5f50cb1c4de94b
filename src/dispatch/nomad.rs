//! Agents as children of a parameterized Nomad job, one for each ticket.

use std::collections::BTreeMap;

use async_trait::async_trait;
use tokio::sync::Notify;

use super::checks::{IMAGE_KEY, Requirements};
use super::condition::Condition;
use super::launcher::{Child, LaunchError};
use super::{Admission, AgentJob, Launcher, OpenJob};
use crate::checks::Finding;
use crate::nomad::{self, AUDIENCE, ClientStatus, Dispatch};
use crate::problem::Problem;
use crate::protocol::{JobId, Secret};

const ADDRESS_KEY: &str = "TFC_ADDRESS";
const TICKET_KEY: &str = "TFC_AGENT_TOKEN";

pub struct NomadLauncher {
    pub job: AgentJob,
    /// Where agents reach the server.
    pub address: String,
    pub require_identity: bool,
    /// The images that a run may pick. The first is the default, and replaces the agent job's own.
    pub images: Vec<String>,
}

/// The label that names a job in its child's id, where it needs no meta key in the agent job. Dots
/// separate the parts, since no id has one.
fn label(job: &OpenJob) -> String {
    format!("{}.{}.{}.", job.run_id, job.phase, job.id)
}

fn labelled_job(child: &str) -> Option<JobId> {
    let (_, label) = child.rsplit_once("/dispatch-")?;
    match label.split('.').collect::<Vec<_>>()[..] {
        [_run, _phase, job, _time] => job.parse().ok(),
        _ => None,
    }
}

/// Validates an image's name. The name goes into dispatch meta, where Nomad would expand `${`.
pub fn image_name(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    let plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-/:@".contains(&byte));
    if plain && text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.len() <= 512 {
        Ok(text.to_owned())
    } else {
        Err("write an image as REGISTRY/NAME:TAG or REGISTRY/NAME@DIGEST")
    }
}

impl NomadLauncher {
    fn image_for<'a>(&'a self, job: &'a OpenJob) -> Result<Option<&'a String>, LaunchError> {
        match &job.image {
            Some(image) if !self.images.contains(image) => Err(LaunchError::Lasting(
                Problem::new(format!("the image `{image}` is no longer one of the pool's"))
                    .hint("pick another as the workspace's `image`, and start the run again"),
            )),
            picked => Ok(picked.as_ref().or(self.images.first())),
        }
    }

    async fn check_identity(
        &self,
        job: &OpenJob,
        identity: Option<&Secret>,
    ) -> Result<(), LaunchError> {
        let denied = |problem: Problem| {
            LaunchError::Lasting(problem.hint(format!(
                "give the agent job's task `identity {{ name = \"{AUDIENCE}\", \
                 aud = [\"{AUDIENCE}\"], file = true }}`, as jobs/agent.nomad.hcl does"
            )))
        };
        let identity = identity.ok_or_else(|| {
            denied(Problem::new("this pool requires a Nomad workload identity besides the ticket"))
        })?;
        let Some(child) = &job.child else {
            return Err(LaunchError::Passing(Problem::new("the dispatch is not on record yet")));
        };
        let keys = self.job.nomad.signing_keys().await?;
        let claimed = nomad::allocation_of(identity, &keys)
            .map_err(|problem| denied(problem.within("the workload identity is not valid")))?;
        let (allocations, _) = self.job.nomad.allocations(child, 0).await?;
        match allocations.iter().find(|each| each.id == claimed).map(|each| each.client_status) {
            Some(ClientStatus::Pending | ClientStatus::Running | ClientStatus::Unknown) => Ok(()),
            _ => Err(LaunchError::Lasting(
                Problem::new(
                    "the workload identity is not that of the agent dispatched for this job",
                )
                .hint("a ticket works only inside the Nomad job that was given it"),
            )),
        }
    }
}

#[async_trait]
impl Launcher for NomadLauncher {
    async fn launch(&self, job: &OpenJob, ticket: &Secret) -> Result<String, LaunchError> {
        let mut meta =
            BTreeMap::from([(ADDRESS_KEY, self.address.as_str()), (TICKET_KEY, ticket.expose())]);
        meta.extend(self.image_for(job)?.map(|image| (IMAGE_KEY, image.as_str())));
        self.job.dispatch(&Dispatch { id_prefix_template: &label(job), meta }).await
    }

    async fn children(&self) -> Result<Vec<Child>, LaunchError> {
        let children = self.job.nomad.live_children(&self.job.id).await?;
        // Another control plane may dispatch the same job, and its children are not ours to stop.
        let ours =
            children.into_iter().filter(|job| job.meta.get(ADDRESS_KEY) == Some(&self.address));
        let child = |job: nomad::Job| {
            Some(Child { job: labelled_job(&job.id)?, placed: job.is_placed(), name: job.id })
        };
        Ok(ours.filter_map(child).collect())
    }

    async fn inspect(&self, child: &str) -> Result<Condition, LaunchError> {
        self.job.inspect(child).await
    }

    async fn stop(&self, child: &str) -> Result<(), LaunchError> {
        self.job.stop(child).await
    }

    async fn watch(&self, changed: &Notify) {
        self.job.nomad.watch(changed).await;
    }

    async fn admit(&self, job: &OpenJob, identity: Option<&Secret>) -> Admission {
        if !self.require_identity {
            return Admission::Granted;
        }
        match self.check_identity(job, identity).await {
            Ok(()) => Admission::Granted,
            Err(LaunchError::Lasting(problem)) => Admission::Denied(problem),
            Err(LaunchError::Passing(problem)) => Admission::Undecided(problem),
        }
    }

    async fn check(&self) -> Vec<Finding> {
        let mut meta = vec![ADDRESS_KEY, TICKET_KEY];
        meta.extend(self.images.first().map(|_| IMAGE_KEY));
        self.job.examine(&Requirements { meta, identity: Some(self.require_identity) }).await
    }
}
