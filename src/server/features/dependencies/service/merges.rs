//! The runs of one merge: each waits until what is above it has been applied.

use std::collections::BTreeSet;

use super::plans::{supersede_plans, take_due};
use super::readiness::{Activity, Readiness};
use crate::protocol::WorkspaceId;
use crate::server::authz::Principal;
use crate::server::base::{Context, Result, Topic};
use crate::server::change::Change;
use crate::server::features::dependencies::graph::Graph;
use crate::server::features::dependencies::queries;
use crate::server::features::dependencies::records::{Causes, Delay, OrderedRun, Origin};
use crate::server::features::runs;
use crate::server::features::runs::service::NewRun;
use crate::server::model::{Event, Run};

pub struct Step {
    pub workspace: WorkspaceId,
    /// The other steps' workspaces that this one depends on, at any distance.
    pub above: Vec<WorkspaceId>,
}

/// Puts sources before their dependents.
pub async fn in_order(context: &Context, workspaces: &[WorkspaceId]) -> Result<Vec<Step>> {
    let graph = queries::graph(&mut context.store.read()).await?;
    let (depths, all) = (graph.depths(), BTreeSet::from_iter(workspaces));
    let step = |workspace: &WorkspaceId| {
        let above = graph.above(workspace).into_iter().filter(|id| all.contains(id));
        Step { workspace: workspace.clone(), above: above.cloned().collect() }
    };
    let mut steps = Vec::from_iter(workspaces.iter().map(step));
    steps.sort_by_key(|step| depths.get(&step.workspace).copied().unwrap_or_default());
    Ok(steps)
}

/// Like `add_run`, for a run of the merge `new.commit`. Add a merge's runs as [`in_order`] lists them.
pub async fn add_run_in_order(
    change: &mut Change<'_>,
    principal: &Principal,
    new: NewRun,
) -> Result<Run> {
    let mut causes = Causes::at(change.now);
    if let Some(commit) = &new.commit
        && let Some(earlier) = queries::earlier_run_of_merge(&mut change.db, commit).await?
    {
        causes = causes.and(earlier.causes);
    }
    let awaits_sources =
        !queries::dependencies_of(&mut change.db, &new.workspace).await?.is_empty();
    let run = runs::service::add_run(change, principal, NewRun { awaits_sources, ..new }).await?;
    supersede_plans(change, &run.id).await?;
    let origin = Origin::Merge { commit: run.commit.clone() };
    let ordered =
        OrderedRun { run: run.id.clone(), workspace: run.workspace.clone(), origin, causes };
    queries::save_ordered_run(&mut change.db, &ordered).await?;
    if awaits_sources {
        change.db.announce(Topic::Dependencies);
    }
    Ok(run)
}

/// Starts a run that awaits its sources, fails it, or logs what it waits for.
pub async fn steer_waiting_run(
    context: &Context,
    graph: &Graph,
    activity: &Activity,
    (mut ordered, seen): (OrderedRun, Run),
    readiness: Readiness,
) -> Result<()> {
    if matches!(&readiness, Readiness::Waits(delay) if seen.progress.delays.contains(&delay.reason))
    {
        return Ok(());
    }
    let (mut change, mut run) = Change::of_run(context, &seen.id).await?;
    if !run.life.accepts(Event::SourcesEnded { well: true }) {
        return Ok(());
    }
    match readiness {
        Readiness::Waits(delay) => change.tell_delay(&mut run, &delay.reason).await?,
        Readiness::Stopped { at, why } => stop(&mut change, &mut run, graph, &at, why).await?,
        Readiness::Ready => {
            // This run will read the new outputs, so they need no plan of their own.
            if take_due(&mut change, activity).await?.is_none() {
                return Ok(());
            }
            if let Some(due) = activity.causes() {
                ordered.causes.last = ordered.causes.last.max(due.last);
                queries::save_ordered_run(&mut change.db, &ordered).await?;
            }
            change.fire(&mut run, Event::SourcesEnded { well: true }, None).await?;
            change.enqueue(&mut run).await?;
        }
    }
    change.commit().await.map(drop)
}

/// Fails the run, and has the workspace planned again once the failure above it is mended.
async fn stop(
    change: &mut Change<'_>,
    run: &mut Run,
    graph: &Graph,
    failed: &WorkspaceId,
    why: Delay,
) -> Result<()> {
    let cause = format!(
        "nothing was planned, since {}\nhint: once that is mended, this workspace is planned again",
        why.reason
    );
    change.fire(run, Event::SourcesEnded { well: false }, Some(&cause)).await?;
    queries::lock_dependencies(&mut change.db).await?;
    let below = graph.below(failed);
    for mut dependency in queries::dependencies_of(&mut change.db, &run.workspace).await? {
        if dependency.source == *failed || below.contains(&&dependency.source) {
            (dependency.owes_plan, dependency.delay) = (true, Some(why.clone()));
            queries::save_dependency(&mut change.db, &dependency).await?;
        }
    }
    Ok(())
}
