//! Counts a plan's approvals against today's rules and teams, and keeps its gate up to date.

use super::transaction::Change;
use crate::protocol::Phase;
use crate::server::base::{Result, Topic};
use crate::server::model::{Demand, Event, Run, When, step};

impl Change<'_> {
    /// Brings the gate of a plan that waits up to date, and saves its run. If that opens the gate,
    /// the commit starts the apply.
    pub async fn review_gate(&mut self, run: &mut Run) -> Result<()> {
        if run.life.is_at_gate() {
            let before = run.clone();
            self.count_approvals(run).await?;
            self.follow_gate(run, &before).await?;
        }
        self.db.save_run(run).await
    }

    /// Like [`Self::review_gate`], for each of the workspace's plans that wait.
    pub async fn review_gates(&mut self) -> Result<()> {
        for mut run in self.db.unconfirmed_runs_of(&self.workspace.id).await? {
            self.review_gate(&mut run).await?;
        }
        Ok(())
    }

    pub(super) async fn count_approvals(&mut self, run: &mut Run) -> Result<()> {
        let mut approvers = Vec::new();
        for approval in &run.progress.approvals {
            approvers.push((&approval.name, self.db.teams_of_approver(&approval.user).await?));
        }
        let is_being_listed = run.progress.destroys.is_none() && run.progress.exporting;
        let (mut demands, mut is_undecided) = (Vec::new(), false);
        for rule in self.db.approval_rules_over(&self.workspace).await? {
            let applies = match rule.when {
                When::Always => true,
                When::Destroy => run.may_destroy(),
                When::Policy => run.progress.policy_demands_approval,
            };
            if applies && rule.when == When::Destroy && is_being_listed {
                is_undecided = true;
            } else if applies {
                let members = approvers.iter().filter(|(_, of)| !of.is_disjoint(&rule.teams));
                demands.push(Demand {
                    approvers: members.map(|(name, _)| name.to_string()).collect(),
                    team_names: self.db.team_names(&rule.teams).await?,
                    count: rule.count,
                    teams: rule.teams,
                    when: rule.when,
                });
            }
        }
        // A policy's demand must not lapse because no rule names the approvers.
        let names_nobody = run.progress.policy_demands_approval && demands.is_empty();
        let suffice = !is_undecided && !names_nobody && demands.iter().all(|it| it.missing() == 0);
        run.progress.demands = demands;
        if let Ok((life, _)) = step(run.life, Event::ApprovalsCounted { suffice }) {
            run.life = life;
        }
        Ok(())
    }

    /// Sets the deadline of a run that its gate holds, and tells the log and the observers of it.
    pub(super) async fn follow_gate(&mut self, run: &mut Run, before: &Run) -> Result<()> {
        if run.life.is_held() {
            let timeout = self.context.settings.deadlines.confirm_timeout;
            run.progress.confirm_by.get_or_insert(self.now + timeout);
        } else if before.life.is_held() {
            run.progress.confirm_by = None;
        }
        if let Some(reason) = run.why_gate_is_closed().filter(|_| run.life.is_held()) {
            self.note_delay(run, &reason).await?;
        }
        if (run.life.gate, &run.progress.demands) != (before.life.gate, &before.progress.demands) {
            self.has_moved_run = true;
            self.db.announce(Topic::Timeline(run.id.clone()));
        } else if run.life.is_held() == before.life.is_held() {
            return Ok(());
        }
        self.notify_gate_changed(run, before).await
    }

    /// Ends a plan's log with the approvals that it needs, so that nobody confirms it unawares.
    pub(super) async fn announce_demands(&mut self, run: &Run) -> Result<()> {
        let Some(missing) = run.missing_approvals() else { return Ok(()) };
        let line = format!("\nBefore it is applied, this plan needs {missing}.");
        self.log_line(&run.id, Phase::Plan, &line).await
    }

    /// Ends the held runs whose plans have gone stale, since no approval could help them.
    pub(super) async fn end_stale_holds(&mut self) -> Result<()> {
        for mut run in self.db.unconfirmed_runs_of(&self.workspace.id).await? {
            if run.life.is_held() && run.is_stale(&self.workspace) {
                self.give_turn(&mut run).await?;
            }
        }
        Ok(())
    }
}
