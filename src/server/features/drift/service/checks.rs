//! Drift checks: plans of the configuration that was last applied, which nobody can apply.

use async_trait::async_trait;

use crate::protocol::{PlanOptions, WorkspaceId};
use crate::server::authz::{Action, Principal};
use crate::server::base::{Context, Failure, Result, Topic};
use crate::server::change::{Change, Observer};
use crate::server::features::drift::queries;
use crate::server::features::runs::service::NewRun;
use crate::server::features::{runs, webhooks};
use crate::server::model::{Baseline, Check, Mode, OwnVariables, Run, Status};

/// Queues a check out of turn, or returns the one that is under way.
pub async fn check_drift(
    context: &Context,
    principal: &Principal,
    workspace: &WorkspaceId,
) -> Result<Run> {
    let mut change = Change::begin_as(context, principal, Action::CheckDrift, workspace).await?;
    let run = match &change.workspace.drift.under_way {
        Some(check) => change.db.run(&check.run).await?,
        None => begin_check(&mut change, principal).await?,
    };
    change.commit().await.map(|_| run)
}

/// Queues `new` with the configuration and the variables that a check would plan.
pub async fn mend_drift(context: &Context, principal: &Principal, new: NewRun) -> Result<Run> {
    let mut change = Change::begin_as(context, principal, Action::QueueRun, &new.workspace).await?;
    let baseline = change.workspace.checkable().cloned().map_err(|reason| {
        Failure::conflict(format!(
            "the drift of {} cannot be mended: {reason}",
            change.workspace.name
        ))
    })?;
    let variables = queries::baseline_variables(&mut change.db, &new.workspace).await?;
    let new = NewRun { configuration: Some(baseline.configuration), variables, ..new };
    let run = runs::service::add_run(&mut change, principal, new).await?;
    change.commit().await.map(|_| run)
}

pub async fn begin_check(change: &mut Change<'_>, principal: &Principal) -> Result<Run> {
    let name = &change.workspace.name;
    let baseline = change.workspace.checkable().cloned().map_err(|reason| {
        Failure::conflict(format!("{name} cannot be checked for drift: {reason}"))
    })?;
    let applied = change.db.run(&baseline.run).await?;
    // The engine would count a mark that the state lacks as a change.
    let keep_declarations = !applied.declares_variables;
    let new = NewRun {
        options: PlanOptions { keep_declarations, ..PlanOptions::default() },
        configuration: Some(baseline.configuration),
        mode: Some(Mode::Speculative),
        message: "Drift check".to_owned(),
        variables: queries::baseline_variables(&mut change.db, &change.workspace.id).await?,
        json_plan: Some(false),
        cli: applied.engine,
        drift_check: true,
        ..NewRun::of(change.workspace.id.clone())
    };
    let run = runs::service::add_run(change, principal, new).await?;
    change.workspace.drift.under_way = Some(Check { run: run.id.clone(), baseline: baseline.run });
    Ok(run)
}

/// Updates the baseline, or the check's result, from a run that has a new status.
async fn track_drift(change: &mut Change<'_>, run: &Run) -> Result<()> {
    if run.drift_check && run.life.status.is_final() {
        return end_check(change, run).await;
    }
    let options = &run.options;
    let is_whole = options.target_addrs.is_empty();
    let sets_baseline = match (run.life.status, run.life.mode) {
        (Status::Applying, _) => true,
        // An apply with nothing to do counts, unless one who may only plan chose its code or
        // its variables.
        (Status::PlannedAndFinished, Mode::Interactive | Mode::AutoApply) => {
            is_whole
                && run.creator_may_apply
                && !change.db.configuration(&run.configuration).await?.provisional
        }
        _ => false,
    };
    if !sets_baseline || options.refresh_only {
        return Ok(());
    }
    forget_baseline_variables(change).await?;
    change.workspace.drift.baseline = None;
    if !(options.destroy && is_whole) {
        set_baseline(change, run).await?;
    }
    change.workspace.drift.result = None;
    Ok(())
}

async fn set_baseline(change: &mut Change<'_>, run: &Run) -> Result<()> {
    let all = change.db.variables(&run.id).await?;
    let own: Vec<_> = all.into_iter().filter(|it| it.own).map(|it| it.variable).collect();
    let variables = if own.is_empty() {
        OwnVariables::None
    } else if change.workspace.settings.assessments_enabled {
        queries::keep_baseline_variables(&mut change.db, &run.workspace, &own).await?;
        OwnVariables::Kept
    } else {
        OwnVariables::Deleted
    };
    let (run, configuration) = (run.id.clone(), run.configuration.clone());
    change.workspace.drift.baseline = Some(Baseline { run, configuration, variables });
    Ok(())
}

async fn end_check(change: &mut Change<'_>, run: &Run) -> Result<()> {
    let drift = &mut change.workspace.drift;
    let check = drift.under_way.take();
    let planned = run.life.status == Status::PlannedAndFinished;
    // If an apply or a pushed state has overtaken the check, its result is dropped and it is due again.
    if check.map(|check| check.baseline) != drift.baseline.as_ref().map(|new| new.run.clone())
        || (planned && run.progress.planned_on != change.workspace.current_state)
    {
        return Ok(());
    }
    drift.checked_at = Some(change.now);
    let Some(new) = run.assessment() else { return Ok(()) };
    let prior = drift.result.replace(new.clone());
    let is_news = prior.as_ref().is_none_or(|prior| prior.changes != new.changes);
    let trigger = match new.changes {
        None if is_news => webhooks::service::Trigger::CheckFailed,
        Some(changes) if is_news && changes.has_changes => webhooks::service::Trigger::Drifted,
        _ => return Ok(()),
    };
    webhooks::service::notify(change, trigger, |to| {
        webhooks::service::assessment_payload(to, trigger, &new, prior.as_ref())
    })
    .await
}

async fn forget_baseline_variables(change: &mut Change<'_>) -> Result<()> {
    let Some(baseline) = &mut change.workspace.drift.baseline else { return Ok(()) };
    if baseline.variables == OwnVariables::Kept {
        baseline.variables = OwnVariables::Deleted;
        queries::delete_baseline_variables(&mut change.db, &change.workspace.id).await?;
    }
    Ok(())
}

/// Wakes the scheduler for a changed workspace, and drops its kept variables if checks are off.
async fn reschedule(change: &mut Change<'_>) -> Result<()> {
    let is_on = change.workspace.settings.assessments_enabled;
    if is_on || change.as_found.drift.under_way.is_some() {
        change.db.announce(Topic::Schedule);
    }
    if is_on { Ok(()) } else { forget_baseline_variables(change).await }
}

pub struct DriftObserver;

#[async_trait]
impl Observer for DriftObserver {
    async fn run_changed(&self, change: &mut Change<'_>, run: &Run) -> Result<()> {
        track_drift(change, run).await
    }

    async fn workspace_changed(&self, change: &mut Change<'_>) -> Result<()> {
        reschedule(change).await
    }
}
