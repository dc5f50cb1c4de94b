//! What a transaction has read and written of the workspace that it has locked. Nobody else can
//! change those runs and jobs meanwhile, so it need not ask for them again. The exception is a job's
//! deadline, which an outage may postpone unless the job's own row was locked with the workspace.

use std::collections::HashMap;

use super::{JobRecord, Run};
use crate::protocol::{JobId, RunId, WorkspaceId};

#[derive(Default)]
pub(super) struct Held {
    workspace: Option<WorkspaceId>,
    runs: HashMap<RunId, Run>,
    jobs: HashMap<JobId, JobRecord>,
}

impl Held {
    pub fn of(workspace: WorkspaceId) -> Self {
        Self { workspace: Some(workspace), ..Self::default() }
    }

    pub fn run(&self, id: &RunId) -> Option<&Run> {
        self.runs.get(id)
    }

    pub fn job(&self, id: &JobId) -> Option<&JobRecord> {
        self.jobs.get(id)
    }

    pub fn note_run(&mut self, run: &Run) {
        if self.workspace.as_ref() == Some(&run.workspace) {
            self.runs.insert(run.id.clone(), run.clone());
        }
    }

    pub fn note_job(&mut self, job: &JobRecord) {
        if self.workspace.as_ref() == Some(&job.workspace) {
            self.jobs.insert(job.id.clone(), job.clone());
        }
    }
}
