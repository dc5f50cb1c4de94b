//! The records that a proposal rests on. They are read again, under the lock, when it is accepted.

use serde_json::{Value, json};

use crate::server::base::{Db, MAX_WAITING_RUNS, Result};
use crate::server::features::states;
use crate::server::model::{JobRecord, JobStage, Lock, LostApply, Run, StateVersion, Workspace};

pub struct Evidence {
    pub workspace: Workspace,
    /// The lost apply's run, and its job.
    pub run: Run,
    pub job: JobRecord,
    pub current: Option<StateVersion>,
    pub planned_on: Option<StateVersion>,
    /// The run's states that were set aside or rescued.
    pub set_aside: Vec<StateVersion>,
    pub journal_size: u64,
    pub waiting: Vec<Run>,
}

impl Evidence {
    /// Returns `None` if the workspace has had no lost apply.
    pub async fn read(db: &mut Db, workspace: &Workspace) -> Result<Option<Self>> {
        let mut set_aside = states::service::newest_set_aside(db, &workspace.id).await?;
        let run = match (&workspace.lock, &workspace.lost_apply) {
            (Some(Lock::Stranded { run, .. }), _) => Some(run),
            (_, Some(lost)) => Some(&lost.run),
            // An earlier release did not note which apply was lost.
            _ => set_aside.iter().find_map(|version| version.run.as_ref()),
        };
        let Some(run) = run else { return Ok(None) };
        let run = db.run(run).await?;
        let Some(job) = run.progress.job.as_ref().filter(|_| run.life.status.is_final()) else {
            return Ok(None);
        };
        set_aside.retain(|version| version.run.as_ref() == Some(&run.id));
        let (mut current, mut planned_on) = (None, None);
        if let Some(id) = &workspace.current_state {
            current = Some(db.state_version(id).await?);
        }
        if let Some(id) = &run.progress.planned_on {
            planned_on = Some(db.state_version(id).await?);
        }
        Ok(Some(Self {
            workspace: workspace.clone(),
            job: db.job(job).await?,
            current,
            planned_on,
            set_aside,
            journal_size: db.journal_size(&run.id).await?,
            waiting: db.queueing_runs(&workspace.id, MAX_WAITING_RUNS).await?,
            run,
        }))
    }

    /// Whether the lost apply still holds the lock.
    pub fn is_stranded(&self) -> bool {
        matches!(self.workspace.lock, Some(Lock::Stranded { .. }))
    }

    /// What is known of the loss, unless it is too late to recover it.
    pub fn loss(&self) -> Option<LostApply> {
        let is_unnoted = self.workspace.lost_apply.is_none() && !self.has_later_state();
        let noted = self.workspace.loss_of(&self.run.id);
        noted.or_else(|| is_unnoted.then(|| LostApply::of(&self.run.id)))
    }

    /// Whether the apply's node may have results that have not reached the server.
    pub fn node_may_hold_more(&self) -> bool {
        self.job.stage != JobStage::Reported || self.run.progress.journal_incomplete
    }

    /// Whether the current state is neither the one that the apply began with nor one of its own.
    pub fn has_later_state(&self) -> bool {
        self.workspace.current_state != self.run.progress.planned_on
            && self.current.as_ref().is_some_and(|it| it.run.as_ref() != Some(&self.run.id))
    }

    /// A value that changes whenever any of the records does in a way that matters.
    pub fn summary(&self) -> Value {
        json!([
            self.run.id,
            self.workspace.lock,
            self.workspace.current_state,
            Vec::from_iter(self.set_aside.iter().map(|version| &version.id)),
            self.journal_size,
            Vec::from_iter(self.waiting.iter().map(|run| &run.id)),
        ])
    }
}
