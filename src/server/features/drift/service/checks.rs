//! Drift checks: plans of the configuration that was last applied, which nobody can apply.

use crate::protocol::{PlanOptions, WorkspaceId};
use crate::server::authz::Caller;
use crate::server::base::{Control, Failure, Result, Topic};
use crate::server::change::Change;
use crate::server::features::runs::service::NewRun;
use crate::server::features::webhooks::records::Trigger;
use crate::server::features::webhooks::service::assessment_payload;
use crate::server::model::{
    Access, Assessment, Baseline, Check, Mode, OwnVariables, Run, Status, Workspace,
};

/// What a check would plan now, or why there can be none.
pub fn checkable(workspace: &Workspace) -> Result<&Baseline, &'static str> {
    match &workspace.drift.baseline {
        _ if workspace.settings.local_execution => Err("it is in local execution mode"),
        None => Err("no configuration is applied; apply one first"),
        Some(Baseline { variables: OwnVariables::Deleted, .. }) => Err(
            "the last apply had variables of its own, which are kept only while checks are on; \
             turn them on, and apply again",
        ),
        _ if workspace.lock.is_some() => Err("it is locked"),
        Some(baseline) => Ok(baseline),
    }
}

impl Control {
    /// Queues a check out of turn, or returns the one that is under way.
    pub async fn check_drift(&self, caller: &Caller, workspace: &WorkspaceId) -> Result<Run> {
        let mut change = self.change_as(caller, Access::Plan, workspace).await?;
        let run = match &change.workspace.drift.under_way {
            Some(check) => change.db.run(&check.run).await?,
            None => change.begin_check(caller).await?,
        };
        change.commit().await.map(|_| run)
    }
}

impl Change<'_> {
    pub async fn begin_check(&mut self, caller: &Caller) -> Result<Run> {
        let name = &self.workspace.name;
        let baseline = checkable(&self.workspace).cloned().map_err(|reason| {
            Failure::conflict(format!("{name} cannot be checked for drift: {reason}"))
        })?;
        let applied = self.db.run(&baseline.run).await?;
        // The engine would count a mark that the state lacks as a change.
        let keep_declarations = !applied.declares_variables;
        let new = NewRun {
            options: PlanOptions { keep_declarations, ..PlanOptions::default() },
            configuration: Some(baseline.configuration),
            mode: Some(Mode::Speculative),
            message: "Drift check".to_owned(),
            variables: self.db.baseline_variables(&self.workspace.id).await?,
            json_plan: Some(false),
            cli: applied.engine,
            drift_check: true,
            ..NewRun::of(self.workspace.id.clone())
        };
        let run = self.add_run(caller, new).await?;
        self.workspace.drift.under_way =
            Some(Check { run: run.id.clone(), baseline: baseline.run });
        Ok(run)
    }

    /// Learns what there is to learn from a run that has a new status.
    pub async fn track_drift(&mut self, run: &Run) -> Result<()> {
        if run.drift_check && run.life.status.is_final() {
            return self.end_check(run).await;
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
                    && !self.db.configuration(&run.configuration).await?.provisional
            }
            _ => false,
        };
        if !sets_baseline || options.refresh_only {
            return Ok(());
        }
        self.forget_baseline_variables().await?;
        self.workspace.drift.baseline = None;
        if !(options.destroy && is_whole) {
            self.set_baseline(run).await?;
        }
        self.workspace.drift.result = None;
        Ok(())
    }

    async fn set_baseline(&mut self, run: &Run) -> Result<()> {
        let all = self.db.variables(&run.id).await?;
        let own: Vec<_> = all.into_iter().filter(|it| it.own).map(|it| it.variable).collect();
        let variables = if own.is_empty() {
            OwnVariables::None
        } else if self.workspace.settings.assessments_enabled {
            self.db.keep_baseline_variables(&run.workspace, &own).await?;
            OwnVariables::Kept
        } else {
            OwnVariables::Deleted
        };
        let (run, configuration) = (run.id.clone(), run.configuration.clone());
        self.workspace.drift.baseline = Some(Baseline { run, configuration, variables });
        Ok(())
    }

    async fn end_check(&mut self, run: &Run) -> Result<()> {
        let drift = &mut self.workspace.drift;
        let check = drift.under_way.take();
        let planned = run.life.status == Status::PlannedAndFinished;
        // What an apply or a pushed state has overtaken says nothing, and the check is due again.
        if check.map(|check| check.baseline) != drift.baseline.as_ref().map(|new| new.run.clone())
            || (planned && run.progress.planned_on != self.workspace.current_state)
        {
            return Ok(());
        }
        drift.checked_at = Some(self.now);
        let Some(new) = Assessment::of(run) else { return Ok(()) };
        let prior = drift.result.replace(new.clone());
        let is_news = prior.as_ref().is_none_or(|prior| prior.changes != new.changes);
        let trigger = match new.changes {
            None if is_news => Trigger::CheckFailed,
            Some(changes) if is_news && changes.has_changes => Trigger::Drifted,
            _ => return Ok(()),
        };
        self.notify(trigger, |to| assessment_payload(to, trigger, &new, prior.as_ref())).await
    }

    async fn forget_baseline_variables(&mut self) -> Result<()> {
        let Some(baseline) = &mut self.workspace.drift.baseline else { return Ok(()) };
        if baseline.variables == OwnVariables::Kept {
            baseline.variables = OwnVariables::Deleted;
            self.db.delete_baseline_variables(&self.workspace.id).await?;
        }
        Ok(())
    }

    /// For a workspace that has changed, before it is saved.
    pub async fn reschedule(&mut self) -> Result<()> {
        let is_on = self.workspace.settings.assessments_enabled;
        if is_on || self.as_found.drift.under_way.is_some() {
            self.db.announce(Topic::Schedule);
        }
        if is_on { Ok(()) } else { self.forget_baseline_variables().await }
    }
}
