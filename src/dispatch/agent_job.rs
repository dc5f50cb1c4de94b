//! A parameterized Nomad job whose children are agents.

use super::condition::Condition;
use super::diagnosis;
use super::launcher::{LaunchError, OUTPUT_TAIL_BYTES, describe_exit};
use crate::nomad::{self, Allocation, ClientStatus, Dispatch, Fault, Nomad};
use crate::problem::Problem;

/// Nomad Pack 0.4.2 stops each job that has its deployment's name in this meta key, and is none of
/// its templates. A child would inherit the name, so it is dispatched with none.
const PACK_KEY: &str = "pack.deployment_name";

pub struct AgentJob {
    pub nomad: Nomad,
    pub id: String,
    /// The shipped job file that errors name when the job is missing or misconfigured.
    pub file: &'static str,
}

impl From<nomad::Error> for LaunchError {
    fn from(error: nomad::Error) -> Self {
        match error.fault {
            Fault::Unavailable => Self::Passing(error.problem),
            _ => Self::Lasting(error.problem),
        }
    }
}

impl AgentJob {
    /// Checks that the job is registered and that the token may read it, as following a child
    /// requires.
    pub(super) async fn check(&self) -> Result<(), LaunchError> {
        self.nomad.job(&self.id).await.map(drop).map_err(|error| self.dispatch_error(error))
    }

    pub(super) async fn dispatch(&self, request: &Dispatch<'_>) -> Result<String, LaunchError> {
        let job = self.nomad.specification(&self.id).await;
        let parameters = job.map_err(|error| self.dispatch_error(error))?.parameterized_job;
        let mut request = Dispatch { meta: request.meta.clone(), ..*request };
        if parameters.is_some_and(|it| it.meta_optional.iter().any(|key| key == PACK_KEY)) {
            request.meta.insert(PACK_KEY, "");
        }
        self.nomad.dispatch(&self.id, &request).await.map_err(|error| self.dispatch_error(error))
    }

    pub(super) fn title(&self) -> String {
        format!("the Nomad job `{}` in namespace `{}`", self.id, self.nomad.namespace())
    }

    pub(super) fn dispatch_error(&self, mut error: nomad::Error) -> LaunchError {
        let (job, file) = (self.title(), self.file);
        error.problem = match error.fault {
            Fault::Unavailable => error.problem,
            Fault::NotFound => Problem::new(format!("{job} is not registered")).hint(format!(
                "register it with `nomad job run {file}`, or correct the pool's job and namespace \
                 (by default TFE_RUN_PIPELINE_NOMAD_AGENT_JOB_ID and \
                 TFE_RUN_PIPELINE_NOMAD_NAMESPACE)"
            )),
            Fault::Denied | Fault::Refused => (error.problem)
                .within(format_args!("cannot dispatch {job}"))
                .hint(format!("register it again, with the `parameterized` block of {file}")),
        };
        error.into()
    }

    pub(super) async fn inspect(&self, child: &str) -> Result<Condition, LaunchError> {
        let (allocations, _) = self.nomad.allocations(child, 0).await?;
        let find = |status| allocations.iter().find(|each| each.client_status == status);
        Ok(if find(ClientStatus::Running).is_some() {
            Condition::Running
        } else if let Some(pending) = find(ClientStatus::Pending) {
            Condition::Starting(self.explain_wait(pending).await)
        } else if find(ClientStatus::Unknown).is_some() {
            Condition::Starting(Some("the agent's node has stopped answering".to_owned()))
        } else if find(ClientStatus::Lost).is_some() {
            Condition::Vanished(vanished("was lost with its node", child))
        } else if let Some(first) = allocations.first() {
            // A later allocation found the ticket already used, so only the first one's end says
            // what happened.
            Condition::Ended(self.explain_exit(first).await)
        } else {
            self.inspect_unplaced(child).await?
        })
    }

    /// A job that lets Nomad restart its task stays pending between the attempts.
    async fn explain_wait(&self, pending: &Allocation) -> Option<String> {
        if !diagnosis::has_exited(pending) {
            return diagnosis::start_failure(pending);
        }
        Some(self.explain_exit(pending).await.also("Nomad will start it again").to_string())
    }

    async fn inspect_unplaced(&self, child: &str) -> Result<Condition, LaunchError> {
        Ok(match self.nomad.job(child).await {
            Ok(job) if job.stop => Condition::Vanished(vanished("was stopped", child)),
            Ok(_) => {
                Condition::Starting(diagnosis::unplaced(&self.nomad.evaluations(child).await?))
            }
            Err(error) if error.fault == Fault::NotFound => {
                Condition::Vanished(vanished("was purged", child))
            }
            Err(error) => return Err(error.into()),
        })
    }

    pub(super) async fn explain_exit(&self, allocation: &Allocation) -> Problem {
        let ending = diagnosis::ending(allocation);
        let (namespace, id) = (self.nomad.namespace(), &allocation.id);
        let look = format!("see `nomad alloc status -namespace {namespace} {id}`, and its logs");
        let output = match &ending.task_to_quote {
            Some(task) => self.nomad.stderr_tail(id, task, OUTPUT_TAIL_BYTES).await.ok(),
            None => None,
        };
        describe_exit(&ending.what, &output.unwrap_or_default(), ending.remedy.unwrap_or(&look))
    }

    /// Stops a child and waits for its allocations to end. The job's own status would not do: it is
    /// `dead` at once, while the task still saves state.
    pub(super) async fn stop(&self, child: &str) -> Result<(), LaunchError> {
        match self.nomad.job(child).await {
            Ok(job) if job.stop || job.status == "dead" => {}
            Ok(_) => self.nomad.stop(child).await?,
            Err(error) if error.fault == Fault::NotFound => {}
            Err(error) => return Err(error.into()),
        }
        let runs = |allocation: &Allocation| {
            matches!(allocation.client_status, ClientStatus::Pending | ClientStatus::Running)
        };
        let (mut allocations, mut index) = self.nomad.allocations(child, 0).await?;
        while allocations.iter().any(runs) {
            (allocations, index) = self.nomad.allocations(child, index).await?;
        }
        Ok(())
    }
}

fn vanished(how: &str, child: &str) -> Problem {
    Problem::new(format!("the agent's Nomad job `{child}` {how}")).hint("start the run again")
}
