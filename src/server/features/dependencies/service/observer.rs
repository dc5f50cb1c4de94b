//! What a run's end means for the graph: its workspace's sources, and news for its dependents.

use async_trait::async_trait;

use super::readiness::has_succeeded;
use crate::server::base::{Result, Topic};
use crate::server::change::{Change, Observer};
use crate::server::features::dependencies::queries;
use crate::server::features::dependencies::records::{Causes, Dependency, Due};
use crate::server::model::{Mode, Run, StateRead, Status};

pub struct DependencyObserver;

#[async_trait]
impl Observer for DependencyObserver {
    async fn run_changed(&self, change: &mut Change<'_>, run: &Run) -> Result<()> {
        let status = run.life.status;
        if !status.is_final() && !status.awaits_confirmation() {
            return Ok(());
        }
        let reads =
            if status.is_final() { change.db.take_state_reads(&run.id).await? } else { Vec::new() };
        if run.life.mode == Mode::Speculative
            || (reads.is_empty() && !queries::is_in_graph(&mut change.db, &run.workspace).await?)
        {
            return Ok(());
        }
        change.db.announce(Topic::Dependencies);
        // Someone who may only plan chooses code that changes nothing, but not the graph.
        if has_succeeded(run) && (status == Status::Applied || run.creator_may_apply) {
            queries::lock_dependencies(&mut change.db).await?;
            learn_sources(change, run, reads).await?;
            tell_dependents(change, run).await?;
        }
        Ok(())
    }

    async fn workspace_changed(&self, change: &mut Change<'_>) -> Result<()> {
        let is_freed = change.workspace.lock.is_none() && change.as_found.lock.is_some();
        if is_freed && queries::is_in_graph(&mut change.db, &change.workspace.id).await? {
            change.db.announce(Topic::Dependencies);
        }
        Ok(())
    }
}

/// Makes the states that a successful run has read its workspace's sources.
async fn learn_sources(
    change: &mut Change<'_>,
    run: &Run,
    mut reads: Vec<StateRead>,
) -> Result<()> {
    let options = &run.options;
    if !options.target_addrs.is_empty() || !options.exclude_addrs.is_empty() || options.refresh_only
    {
        return Ok(());
    }
    if options.destroy {
        reads.clear();
    }
    let mut known = queries::dependencies_of(&mut change.db, &run.workspace).await?;
    for dependency in &mut known {
        if dependency.reads_state && reads.iter().all(|read| read.source != dependency.source) {
            dependency.reads_state = false;
            queries::save_dependency(&mut change.db, dependency).await?;
        }
    }
    for read in reads {
        let source = change.db.workspace(&read.source).await?;
        let old = known.iter().find(|it| it.source == source.id).cloned();
        if old.is_none()
            && queries::graph(&mut change.db).await?.chain(&source.id, &run.workspace).is_some()
        {
            let warning = format!(
                "warning: this run read the state of {0}, which depends on this workspace; since \
                 that is a cycle, a change of {0} starts no plan here",
                source.name
            );
            change.log_line(&run.id, run.life.phase, &warning).await?;
            continue;
        }
        let new = Dependency::new(run.workspace.clone(), source.id, None);
        let mut dependency = Dependency { reads_state: true, ..old.unwrap_or(new) };
        if read.state == source.current_state {
            dependency.settle();
        } else if dependency.due.is_none() && source.lock.is_none() {
            // The source has moved on since this run's plan. One that is busy will tell by itself.
            let (state, causes) = (source.current_state, Causes::at(change.now));
            dependency.due = source.last_run.map(|run| Due { run, state, causes });
        }
        dependency.seen = read.state;
        queries::save_dependency(&mut change.db, &dependency).await?;
    }
    Ok(())
}

/// Marks the dependencies on the run's workspace as due. Outputs are in a blob, which cannot be read
/// here, so they are compared later.
async fn tell_dependents(change: &mut Change<'_>, run: &Run) -> Result<()> {
    let state = change.workspace.current_state.clone();
    let ordered = queries::ordered_run(&mut change.db, &run.id).await?;
    let causes = ordered.map_or(Causes::at(change.now), |ordered| ordered.causes);
    // The server never sees the outputs in a workspace's own backend.
    let may_differ = run.execution.own_backend && run.life.status == Status::Applied;
    for mut dependency in queries::dependencies_on(&mut change.db, &run.workspace).await? {
        dependency.owes_plan |= may_differ;
        if dependency.owes_plan || dependency.seen != state {
            let causes = dependency.due.as_ref().map_or(causes, |due| due.causes.and(causes));
            dependency.due = Some(Due { run: run.id.clone(), state: state.clone(), causes });
            queries::save_dependency(&mut change.db, &dependency).await?;
        }
    }
    Ok(())
}
