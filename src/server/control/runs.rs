//! What people do to runs.

use super::Control;
use crate::protocol::{EngineKind, Phase, PlanOptions, RunId, Signal, Variable, WorkspaceId};
use crate::server::failure::{Failure, Result};
use crate::server::notifier::Topic;
use crate::server::runs::{Event, Life, Mode};
use crate::server::settings::MAX_WAITING_RUNS;
use crate::server::store::{ConfigurationId, JobRecord, Progress, Run};

pub struct NewRun {
    pub workspace: WorkspaceId,
    pub configuration: ConfigurationId,
    pub mode: Mode,
    pub message: String,
    pub options: PlanOptions,
    pub variables: Vec<Variable>,
    /// The stock CLI that asks, if one does.
    pub cli: Option<EngineKind>,
}

impl Control {
    pub async fn create_run(&self, new: NewRun) -> Result<Run> {
        let mut change = self.change(&new.workspace).await?;
        let mut configuration = change.db.configuration(&new.configuration).await?;
        if configuration.workspace != new.workspace {
            return Err(Failure::invalid("the configuration version belongs to another workspace"));
        }
        if configuration.archive.is_none() {
            let detail =
                "the configuration version is empty; PUT its archive to `upload-url` first";
            return Err(Failure::invalid(detail));
        }
        // A CLI uploads afresh for each run, so this is a request whose answer it missed.
        if let (Some(_), Some(run)) = (new.cli, &configuration.first_run) {
            return change.db.run(run).await;
        }
        let mode = if configuration.speculative { Mode::Speculative } else { new.mode };
        let mut run = Run {
            id: RunId::random(),
            workspace: new.workspace,
            configuration: new.configuration,
            position: change.revision,
            created_at: change.now,
            message: new.message,
            options: new.options,
            working_directory: change.workspace.working_directory.clone(),
            engine: new.cli,
            life: Life::new(mode, self.settings.deadlines.attempts),
            progress: Progress::default(),
        };
        if run.life.queues()
            && change.db.count_queueing_runs(&run.workspace).await? >= MAX_WAITING_RUNS
        {
            return Err(Failure::invalid(format!(
                "{MAX_WAITING_RUNS} runs are already waiting for {}, which is the limit; discard some",
                change.workspace.slug()
            )));
        }
        configuration.first_run.get_or_insert_with(|| run.id.clone());
        change.db.save_configuration(&configuration).await?;
        change.enqueue(&mut run).await?;
        change.db.add_variables(&run.id, &new.variables).await?;
        change.commit().await?;
        Ok(run)
    }

    pub async fn confirm(&self, id: &RunId) -> Result<()> {
        let (mut change, mut run) = self.change_run(id).await?;
        change.fire(&mut run, Event::Confirm, None).await?;
        change.enqueue(&mut run).await?;
        change.commit().await.map(drop)
    }

    pub async fn discard(&self, id: &RunId) -> Result<()> {
        let (mut change, mut run) = self.change_run(id).await?;
        change.fire(&mut run, Event::Discard, Some("The run was discarded.")).await?;
        change.commit().await.map(drop)
    }

    pub async fn stop(&self, id: &RunId, signal: Signal) -> Result<()> {
        let (mut change, mut run) = self.change_run(id).await?;
        let event = Event::Stop(signal);
        let job = match &run.progress.job {
            Some(job) => Some(change.db.job(job).await?).filter(JobRecord::is_leased),
            None => None,
        };
        // While an agent writes the log, it is the one to speak of the cancel.
        let cause = job.is_none().then_some(match run.life.phase {
            Phase::Plan => "The run was canceled before its plan began.",
            Phase::Apply => "The run was canceled before anything was applied.",
        });
        change.fire(&mut run, event, cause).await?;
        if let Some(mut job) = job {
            if signal == Signal::ForceCancel {
                // It takes effect even on an agent that does not listen.
                job.stop_renewing_after(change.now + self.settings.deadlines.lease);
                change.db.save_job(&job).await?;
            }
            change.db.announce(Topic::Job(job.id));
        }
        change.commit().await.map(drop)
    }
}
