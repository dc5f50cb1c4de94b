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
    /// `runs` has every run that queues at this position or before.
    queue_read_to: Option<i64>,
}

impl Held {
    pub fn of(workspace: WorkspaceId) -> Self {
        Self { workspace: Some(workspace), ..Self::default() }
    }

    pub fn has_workspace(&self) -> bool {
        self.workspace.is_some()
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

    /// The known part of the workspace's queue, in order.
    pub fn queue(&self) -> Vec<&Run> {
        let is_known = |run: &&Run| run.life.queues() && Some(run.position) <= self.queue_read_to;
        let mut queue: Vec<_> = self.runs.values().filter(is_known).collect();
        queue.sort_by_key(|run| run.position);
        queue
    }

    /// The position after which to read on, unless the queue's first `count` runs are known.
    pub fn unread_queue(&self, count: usize) -> Option<(&WorkspaceId, i64)> {
        let position = self.queue_read_to.unwrap_or(i64::MIN);
        let is_short = position < i64::MAX && self.queue().len() < count;
        self.workspace.as_ref().filter(|_| is_short).map(|workspace| (workspace, position))
    }

    /// `runs` are the next in the queue as it is stored, which may lack this transaction's writes.
    pub fn note_queue(&mut self, runs: Vec<Run>, is_all: bool) {
        self.queue_read_to =
            runs.last().filter(|_| !is_all).map(|run| run.position).or(Some(i64::MAX));
        for run in runs {
            self.runs.entry(run.id.clone()).or_insert(run);
        }
    }

    pub fn note_job(&mut self, job: &JobRecord) {
        if self.workspace.as_ref() == Some(&job.workspace) {
            self.jobs.insert(job.id.clone(), job.clone());
        }
    }
}
