//! Decides whether what is above a workspace has settled, so that the workspace may be planned.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::protocol::WorkspaceId;
use crate::server::base::{Db, Result};
use crate::server::features::dependencies::graph::Graph;
use crate::server::features::dependencies::queries;
use crate::server::features::dependencies::records::{Causes, Delay, Dependency, OrderedRun};
use crate::server::model::{Lock, Run, Status, Workspace};

/// What is going on in one workspace.
pub struct Activity {
    pub workspace: Workspace,
    /// Its dependencies that are due.
    pub due: Vec<Dependency>,
    /// Newest first.
    runs: Vec<(OrderedRun, Run)>,
    current_run: Option<Run>,
}

pub enum Readiness {
    Ready,
    Waits(Delay),
    /// A run has failed in the workspace `at`.
    Stopped {
        at: WorkspaceId,
        why: Delay,
    },
}

/// The plan that asks whether it may begin.
#[derive(Clone, Copy)]
pub struct Waiter {
    pub causes: Causes,
    pub is_of_merge: bool,
}

enum Obstacle {
    Busy(String),
    Failed(String),
}

pub fn has_succeeded(run: &Run) -> bool {
    matches!(run.life.status, Status::Applied | Status::PlannedAndFinished)
}

impl Activity {
    /// Work moves from a source's run to a due dependency, and on to the dependent's run. Reading
    /// sources first, and each workspace in this order, overlooks none that moves meanwhile.
    pub async fn read(db: &mut Db, id: &WorkspaceId, since: Timestamp) -> Result<Self> {
        let mut due = queries::dependencies_of(db, id).await?;
        due.retain(|dependency| dependency.due.is_some());
        let runs = queries::ordered_runs_of(db, id, since).await?;
        let workspace = db.workspace(id).await?;
        let current_run = match workspace.current_run() {
            Some(run) => Some(db.run(run).await?),
            None => None,
        };
        Ok(Self { workspace, due, runs, current_run })
    }

    /// The causes of all that is due.
    pub fn causes(&self) -> Option<Causes> {
        self.due.iter().filter_map(|it| Some(it.due.as_ref()?.causes)).reduce(Causes::and)
    }

    /// What keeps `waiter` from planning below this workspace.
    fn obstacle(&self, waiter: Waiter) -> Option<Obstacle> {
        let concerns = |(ordered, run): &&(OrderedRun, Run)| {
            let is_later_merge = ordered.is_of_merge() && ordered.causes.first > waiter.causes.last;
            let is_open_merge = ordered.is_of_merge() && !run.life.status.is_final();
            let is_recent = ordered.causes.last >= waiter.causes.first;
            !is_later_merge && (is_recent || (is_open_merge && waiter.is_of_merge))
        };
        let runs = Vec::from_iter(self.runs.iter().filter(concerns));
        let is_open = |run: &&Run| {
            !run.life.status.is_final() && !run.awaits_with_stale_plan(&self.workspace)
        };
        if let Some(run) = runs.iter().map(|(_, run)| run).rfind(is_open) {
            return Some(busy(run));
        }
        if let Some((_, failed)) = runs.first().filter(|(ordered, run)| has_failed(ordered, run)) {
            // A later run may have made up for it, or may be about to.
            let later = self.current_run.as_ref().filter(|run| run.position > failed.position);
            if let Some(run) = later.filter(is_open) {
                return Some(busy(run));
            }
            if !later.is_some_and(has_succeeded) {
                let end = match failed.life.status {
                    Status::Discarded => "was discarded",
                    Status::Canceled => "was canceled",
                    _ => "has failed",
                };
                return Some(Obstacle::Failed(format!("{} {end}", failed.id)));
            }
        }
        let is_applying =
            |run: &&Run| matches!(run.life.status, Status::ApplyQueued | Status::Applying);
        if let Some(Lock::Stranded { run, .. }) = &self.workspace.lock {
            Some(Obstacle::Busy(format!("{run} has left the state in doubt")))
        } else if let Some(run) = self.current_run.as_ref().filter(is_applying) {
            Some(busy(run))
        } else {
            let is_due = self.causes().is_some_and(|due| due.last >= waiter.causes.first);
            is_due.then(|| Obstacle::Busy("a plan has yet to start".to_owned()))
        }
    }
}

fn busy(run: &Run) -> Obstacle {
    let what = if run.life.status.awaits_confirmation() {
        "awaits confirmation"
    } else if run.life.is_held() {
        "awaits policies or approvals"
    } else {
        "has yet to end"
    };
    Obstacle::Busy(format!("{} {what}", run.id))
}

/// To discard a plan that changed outputs have started is to decide that things stay as they are.
/// The code of a merge, though, may count on what was discarded above it.
fn has_failed(ordered: &OrderedRun, run: &Run) -> bool {
    match run.life.status {
        Status::Errored | Status::Canceled => true,
        Status::Discarded => ordered.is_of_merge(),
        _ => false,
    }
}

/// Looks at all that is above `workspace`. A failure counts even while something else is under way.
pub fn readiness(
    graph: &Graph,
    activities: &BTreeMap<WorkspaceId, Activity>,
    workspace: &WorkspaceId,
    waiter: Waiter,
) -> Readiness {
    // Whoever reads a workspace may know its sources, but not what is above those.
    let delay = |id: &WorkspaceId, what: String| {
        let source = graph.chain(workspace, id).and_then(|chain| activities.get(chain.get(1)?));
        let (about, name) = source.map_or((id, ""), |it| (&it.workspace.id, &it.workspace.name));
        let place = if about == id { "in" } else { "above" };
        let reason = format!("{what} {place} {name}, which this workspace depends on");
        Delay { about: about.clone(), reason }
    };
    let mut first_wait = None;
    for id in graph.above(workspace) {
        match activities.get(id).and_then(|activity| activity.obstacle(waiter)) {
            Some(Obstacle::Failed(what)) => {
                return Readiness::Stopped { at: id.clone(), why: delay(id, what) };
            }
            Some(Obstacle::Busy(what)) => first_wait = first_wait.or(Some((id, what))),
            None => {}
        }
    }
    first_wait.map_or(Readiness::Ready, |(id, what)| Readiness::Waits(delay(id, what)))
}
