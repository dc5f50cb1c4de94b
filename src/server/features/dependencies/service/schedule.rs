//! The task that compares outputs, starts the plans that are due, and lets the runs of merges go on.
//!
//! All that waits is in the database, and each step checks under a lock that it is still to be done.
//! So any replica may take any step, and a restart loses none.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::merges::steer_waiting_run;
use super::plans::start_plan;
use super::readiness::{Activity, Waiter, readiness};
use crate::server::base::{Context, Failure, Result, StateVersionId, Topic};
use crate::server::features::dependencies::queries;
use crate::server::features::dependencies::records::Dependency;
use crate::server::features::states;

/// Events wake the task. These limits cover a failure, a deleted workspace and a lost event.
const SLEEP_WITH_WORK: Duration = Duration::from_secs(10);
const LONGEST_SLEEP: Duration = Duration::from_secs(10 * 60);

pub async fn keep_order(context: &Context) {
    let mut news = context.store.notifier().subscribe(Topic::Dependencies);
    loop {
        news.mark_unchanged();
        let has_work = advance(context).await.unwrap_or(true);
        tokio::select! {
            Ok(()) = news.changed() => {}
            () = tokio::time::sleep(if has_work { SLEEP_WITH_WORK } else { LONGEST_SLEEP }) => {}
        }
    }
}

/// Takes every step that can be taken now. Returns whether anything was waiting.
async fn advance(context: &Context) -> Result<bool> {
    let mut db = context.store.read();
    let (due, of_merges) =
        (queries::due_dependencies(&mut db).await?, queries::runs_awaiting_sources(&mut db).await?);
    let of_due = due.iter().filter_map(|it| Some(it.due.as_ref()?.causes.first));
    let Some(since) = of_due.chain(of_merges.iter().map(|(it, _)| it.causes.first)).min() else {
        return Ok(false);
    };
    compare_outputs(context, &due).await;

    let graph = queries::graph(&mut db).await?;
    let with_news = BTreeSet::from_iter(due.iter().map(|dependency| &dependency.workspace));
    let waiting = with_news.iter().copied().chain(of_merges.iter().map(|(it, _)| &it.workspace));
    let concerned =
        BTreeSet::from_iter(waiting.flat_map(|id| graph.above(id).into_iter().chain([id])));
    let (depths, mut concerned) = (graph.depths(), Vec::from_iter(concerned));
    concerned.sort_by_key(|id| depths.get(id));
    let mut activities = BTreeMap::new();
    for id in concerned {
        activities.insert(id.clone(), Activity::read(&mut db, id, since).await?);
    }

    let mut with_merge = BTreeSet::new();
    for (ordered, run) in of_merges {
        let Some(activity) = activities.get(&run.workspace) else { continue };
        with_merge.insert(&activity.workspace.id);
        let waiter = Waiter { causes: ordered.causes, is_of_merge: true };
        let readiness = readiness(&graph, &activities, &run.workspace, waiter);
        warn_of(steer_waiting_run(context, &graph, activity, (ordered, run), readiness).await);
    }
    for id in with_news.into_iter().filter(|id| !with_merge.contains(id)) {
        // News that has yet to be compared waits for the next round.
        let is_owed = |activity: &&Activity| activity.due.iter().all(|it| it.owes_plan);
        let Some(activity) = activities.get(id).filter(is_owed) else { continue };
        let Some(causes) = activity.causes() else { continue };
        let readiness = readiness(&graph, &activities, id, Waiter { causes, is_of_merge: false });
        warn_of(start_plan(context, activity, causes, readiness).await);
    }
    Ok(true)
}

/// One workspace's trouble does not hold up the others.
fn warn_of(result: Result<()>) {
    if let Err(failure) = result {
        tracing::warn!("cannot follow a dependency, and will try again: {failure}");
    }
}

/// Settles each due dependency whose source has the same outputs as before. The others owe a plan.
async fn compare_outputs(context: &Context, due: &[Dependency]) {
    let mut compared = BTreeMap::new();
    for dependency in due.iter().filter(|dependency| !dependency.owes_plan) {
        let states = (dependency.seen.clone(), dependency.due.clone().and_then(|due| due.state));
        if !compared.contains_key(&states) {
            compared.insert(states.clone(), outputs_differ(context, &states.0, &states.1).await);
        }
        warn_of(match compared[&states].clone() {
            Ok(differ) => record_comparison(context, dependency, differ).await,
            Err(failure) => Err(failure),
        });
    }
}

/// A state that is gone, or is encrypted, may have had any outputs.
async fn outputs_differ(
    context: &Context,
    old: &Option<StateVersionId>,
    new: &Option<StateVersionId>,
) -> Result<bool> {
    let read = async |state: &Option<StateVersionId>| {
        let Some(state) = state else { return Ok(Vec::new()) };
        let outputs = states::service::read_outputs(context, state).await?.into_iter();
        let compared =
            outputs.map(|(name, it)| (name, it.value.get().to_owned(), it.kind, it.sensitive));
        Ok::<_, Failure>(compared.collect())
    };
    match (read(old).await, read(new).await) {
        (Ok(old), Ok(new)) => Ok(old != new),
        (Err(failure), _) | (_, Err(failure)) if !failure.is_refusal() => Err(failure),
        _ => Ok(true),
    }
}

async fn record_comparison(context: &Context, compared: &Dependency, differ: bool) -> Result<()> {
    let mut db = context.store.write().await?;
    queries::lock_dependencies(&mut db).await?;
    let now = queries::dependency(&mut db, &compared.workspace, &compared.source).await?;
    let Some(mut dependency) = now.filter(|now| now == compared) else { return Ok(()) };
    if differ {
        dependency.owes_plan = true;
    } else {
        dependency.settle();
    }
    queries::save_dependency(&mut db, &dependency).await?;
    db.commit().await
}
