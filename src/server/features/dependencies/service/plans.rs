//! Plans a workspace because the outputs of its sources have changed.

use super::readiness::{Activity, Readiness, has_succeeded};
use crate::protocol::{Phase, RunId};
use crate::server::authz::Principal;
use crate::server::base::{Context, Result, Topic};
use crate::server::change::Change;
use crate::server::features::dependencies::queries;
use crate::server::features::dependencies::records::{
    Causes, Delay, Dependency, OrderedRun, Origin,
};
use crate::server::features::runs;
use crate::server::features::runs::service::NewRun;
use crate::server::model::{Event, Mode, OwnVariables, Run, Status};

/// Starts the plan that is due, or records why it cannot start yet.
pub async fn start_plan(
    context: &Context,
    activity: &Activity,
    causes: Causes,
    readiness: Readiness,
) -> Result<()> {
    let id = &activity.workspace.id;
    let is_busy = |reason: &str| Delay { about: id.clone(), reason: reason.to_owned() };
    let delay = match readiness {
        Readiness::Waits(delay) | Readiness::Stopped { why: delay, .. } => Some(delay),
        // A run that is queued now could be overtaken by one of newer code.
        Readiness::Ready if activity.workspace.lock.is_some() => {
            Some(is_busy("the workspace is locked"))
        }
        Readiness::Ready => None,
    };
    if delay.is_some() && activity.due.iter().all(|dependency| dependency.delay == delay) {
        return Ok(());
    }
    let mut change = Change::begin(context, id).await?;
    if delay.is_some() {
        queries::lock_dependencies(&mut change.db).await?;
        for dependency in queries::dependencies_of(&mut change.db, id).await? {
            if dependency.due.is_some() {
                let delayed = Dependency { delay: delay.clone(), ..dependency };
                queries::save_dependency(&mut change.db, &delayed).await?;
            }
        }
    } else if change.workspace.lock.is_none()
        && let Some(due) = take_due(&mut change, activity).await?
    {
        match add_plan(&mut change, &due, causes).await {
            Err(failure) if failure.is_refusal() => {
                let delay = Some(is_busy(&format!("it cannot be planned: {}", failure.detail)));
                for dependency in due {
                    let owed = Dependency { owes_plan: true, delay: delay.clone(), ..dependency };
                    queries::save_dependency(&mut change.db, &owed).await?;
                }
            }
            added => added?,
        }
    }
    change.commit().await.map(drop)
}

/// Settles the workspace's dependencies, and returns those that were due. It does nothing if they
/// are no longer those in `activity`: another replica has been quicker, or there is more news.
pub async fn take_due(
    change: &mut Change<'_>,
    activity: &Activity,
) -> Result<Option<Vec<Dependency>>> {
    queries::lock_dependencies(&mut change.db).await?;
    let all = queries::dependencies_of(&mut change.db, &change.workspace.id).await?;
    if !all
        .iter()
        .filter_map(|it| it.due.as_ref())
        .eq(activity.due.iter().filter_map(|it| it.due.as_ref()))
    {
        return Ok(None);
    }
    let mut taken = Vec::new();
    for mut dependency in all.into_iter().filter(|it| it.due.is_some() || it.owes_plan) {
        let was_due = dependency.due.is_some();
        dependency.settle();
        queries::save_dependency(&mut change.db, &dependency).await?;
        taken.extend(was_due.then_some(dependency));
    }
    change.db.announce(Topic::Dependencies);
    Ok(Some(taken))
}

async fn add_plan(change: &mut Change<'_>, due: &[Dependency], causes: Causes) -> Result<()> {
    let mut names = Vec::new();
    for dependency in due {
        names.push(change.db.workspace(&dependency.source).await?.name);
    }
    names.sort();
    let may_apply = change.workspace.settings.triggers.auto_apply_run_trigger;
    let objection = if may_apply { objection_to_applying(change, due).await? } else { None };
    let settings = &change.workspace.settings;
    let new = NewRun {
        // A saved plan leaves the workspace free, since nobody may be expecting it.
        mode: Some(if may_apply && objection.is_none() { Mode::AutoApply } else { Mode::Saved }),
        message: format!("After a change of {}", names.join(", ")),
        json_plan: (settings.json_plan || settings.declines_json_plan)
            .then_some(settings.json_plan),
        ..NewRun::of(change.workspace.id.clone())
    };
    let Run { id, workspace, .. } = runs::service::add_run(change, &Principal::Server, new).await?;
    if lacks_last_variables(change) {
        let warning = "warning: the last apply had variables of its own, as from -var, which this run lacks\n";
        change.log_line(&id, Phase::Plan, warning).await?;
    }
    if let Some(objection) = objection {
        let note = format!(
            "note: despite `auto-apply-run-trigger`, this plan needs confirmation, since {objection}\n"
        );
        change.log_line(&id, Phase::Plan, &note).await?;
    }
    supersede_plans(change, &id).await?;
    let ordered = OrderedRun { run: id, workspace, origin: Origin::ChangedOutputs, causes };
    queries::save_ordered_run(&mut change.db, &ordered).await
}

fn lacks_last_variables(change: &Change<'_>) -> bool {
    change.workspace.drift.baseline.as_ref().is_some_and(|it| it.variables != OwnVariables::None)
}

/// Why new outputs must not be applied unseen, although the workspace allows that.
async fn objection_to_applying(
    change: &mut Change<'_>,
    due: &[Dependency],
) -> Result<Option<&'static str>> {
    if due.iter().all(|dependency| dependency.trigger.is_none()) {
        return Ok(Some("no run trigger has started it; `outrider dependency add` makes one"));
    }
    if lacks_last_variables(change) {
        return Ok(Some("it lacks those variables"));
    }
    let applied = change.workspace.drift.baseline.as_ref().map(|it| &it.configuration);
    let current = change.workspace.current_configuration.as_ref().filter(|id| Some(*id) != applied);
    let Some(current) = current else { return Ok(None) };
    let configuration = change.db.configuration(current).await?;
    let is_of_merge = configuration.revision.is_some_and(|revision| revision.update.is_some());
    let Some(first) = configuration.first_run else {
        return Ok(is_of_merge.then_some("the run of this configuration's commit was refused"));
    };
    let first = match change.db.run(&first).await {
        Err(failure) if failure.is_refusal() => None,
        run => Some(run?),
    };
    // An upload whose plan failed for want of these very outputs was declined by nobody. The code of
    // a merge is to be applied only as it was reviewed.
    let is_wanted = first.is_some_and(|run| {
        has_succeeded(&run)
            || (run.life.status == Status::Errored && run.commit.is_none() && !is_of_merge)
    });
    Ok((!is_wanted).then_some("an earlier plan of this configuration was not applied"))
}

/// Withdraws the unconfirmed plans that earlier changes of outputs have started, since the run `by`
/// has newer code or newer outputs.
pub async fn supersede_plans(change: &mut Change<'_>, by: &RunId) -> Result<()> {
    let runs = queries::ordered_runs_of(&mut change.db, &change.workspace.id, change.now).await?;
    for (_, mut run) in runs.into_iter().filter(|(ordered, _)| !ordered.is_of_merge()) {
        if run.life.is_parked() {
            let cause = format!("The plan was discarded, since {by} has taken its place.");
            change.fire(&mut run, Event::Discard, Some(&cause)).await?;
        } else if run.life.mode == Mode::Saved && run.life.phase == Phase::Plan {
            run.progress.outdated = true;
            change.db.save_run(&run).await?;
        }
    }
    Ok(())
}
