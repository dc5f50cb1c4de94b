//! Takes a run through an event of its life cycle, and performs the effects.

use super::transaction::Change;
use crate::protocol::{JobId, Phase};
use crate::server::base::{Failure, METRICS, Result, Topic};
use crate::server::model::{
    Effect, Event, JobRecord, JobStage, Lock, Mode, Refused, Run, Status, TimelineEvent, step,
};

pub const STALE: &str = "the plan is stale: the state has changed since it was made, so nothing \
                         was applied\nhint: plan again";
const UPDATING_STATE: &str =
    "Updating the state, which is out of date although no resource changes.";

impl Change<'_> {
    /// Takes `run` through `event`, performs the effects, and saves it. `cause` goes to the log,
    /// and becomes the error if the run fails.
    pub async fn fire(&mut self, run: &mut Run, event: Event, cause: Option<&str>) -> Result<()> {
        if let Some(survey) = self.survey.as_ref().filter(|_| run.life.status == Status::Applying) {
            run.life.journal_is_ahead =
                survey.journal_may_be_ahead() || run.progress.journal_incomplete;
        }
        let (as_found, before) = (run.clone(), run.life);
        let (life, effects) = step(before, event).map_err(|Refused| {
            let status = before.status.as_str();
            Failure::conflict(format!("{} is `{status}`, which does not allow this", run.id))
        })?;
        run.life = life;
        if life.is_at_gate() {
            self.count_approvals(run).await?;
        }
        if life.status != before.status {
            let (id, workspace) = (run.id.clone(), self.workspace.slug());
            self.db.after_commit(move || {
                tracing::info!(run = %id, %workspace, "{}", life.status.as_str());
                METRICS.run_became(life.status.as_str());
            });
            let deadlines = &self.context.settings.deadlines;
            let is_at_prompt = life.status == Status::Planned && run.from_cli;
            run.progress.confirm_by =
                life.status.awaits_confirmation().then_some(self.now + deadlines.confirm_timeout);
            run.progress.give_way_at = is_at_prompt.then_some(self.now + deadlines.prompt_timeout);
            run.progress.reached.insert(life.status.as_str().to_owned(), self.now);
            self.has_moved_run = true;
            if event == Event::Abandoned {
                // Observers are not told, since webhooks have already heard that the run needs
                // attention.
                self.db
                    .add_to_timeline(&run.id, TimelineEvent::Became { status: life.status })
                    .await?;
            } else {
                self.record_status(run).await?;
            }
            if life.status == Status::Applying {
                self.db.open_journal(run).await?;
            }
            if life.status == Status::ApplyQueued {
                if !self.workspace.commits.has_newer_than(run.revision.as_ref()) {
                    self.workspace.current_configuration = Some(run.configuration.clone());
                }
                self.warn_of_unrestored(&run.id, Phase::Apply).await?;
            }
        }
        if let Some(cause) = cause {
            self.explain(run, before.phase, cause).await?;
        }
        if life.only_updates_state && !before.only_updates_state {
            self.log_line(&run.id, Phase::Plan, UPDATING_STATE).await?;
        }
        if life.is_at_gate() && !before.is_at_gate() {
            self.announce_demands(run).await?;
        }
        self.follow_gate(run, &as_found).await?;
        for effect in effects {
            self.perform(run, event, effect).await?;
        }
        if life.status == Status::Applied
            && before.status != life.status
            && run.execution.own_backend
        {
            self.outdate_saved_plans(run).await?;
            self.cover_journals(None).await?;
        }
        if life.status.is_final() {
            // The snapshot and the variables hold secrets, and neither is needed again.
            self.db.release(run.progress.snapshot.take());
            self.db.delete_variables(&run.id).await?;
        }
        self.db.save_run(run).await
    }

    /// Marks the workspace's saved plans as outdated. `applied` has changed a state in the
    /// workspace's own backend, which the server never sees.
    async fn outdate_saved_plans(&mut self, applied: &Run) -> Result<()> {
        if !applied.progress.planned.has_changes && !applied.progress.planned.updates_state {
            return Ok(());
        }
        for mut saved in self.db.unconfirmed_runs_of(&applied.workspace).await? {
            saved.progress.outdated = true;
            self.db.save_run(&saved).await?;
        }
        Ok(())
    }

    /// Fires an event about a run's open job, such as the loss of its agent.
    pub async fn fire_for(&mut self, job: &JobRecord, event: Event, cause: &str) -> Result<()> {
        if job.is_exporting() {
            self.warn_of(job, "the JSON plan was not delivered");
            return self.end_exports(job.clone()).await;
        }
        let mut run = self.db.run(&job.run).await?;
        self.warn_of(job, cause);
        if event == Event::AgentLost {
            self.db.add_to_timeline(&run.id, TimelineEvent::AgentLost).await?;
        }
        self.fire(&mut run, event, Some(cause)).await
    }

    fn warn_of(&mut self, job: &JobRecord, cause: &str) {
        let (run, job, cause) = (job.run.clone(), job.id.clone(), cause.to_owned());
        self.db.after_commit(move || tracing::warn!(%run, %job, "{cause}"));
    }

    async fn explain(&mut self, run: &mut Run, phase: Phase, cause: &str) -> Result<()> {
        let line = match run.life.status {
            Status::Errored => {
                run.progress.error = Some(cause.to_owned());
                format!("\nError: {cause}")
            }
            Status::PlanQueued | Status::ApplyQueued => {
                format!("\nStarting the {phase} again with a new agent, because {cause}\n")
            }
            _ => cause.to_owned(),
        };
        self.log_line(&run.id, phase, &line).await
    }

    async fn perform(&mut self, run: &mut Run, event: Event, effect: Effect) -> Result<()> {
        match effect {
            Effect::EndJob => self.end_job(run, event).await?,
            Effect::Dispatch(phase) => self.dispatch(run, event, phase).await?,
            Effect::Lock => self.workspace.lock = Some(Lock::Run { run: run.id.clone() }),
            Effect::Unlock => self.workspace.lock = None,
            Effect::ListUntrackedResources => self.list_untracked_resources(run).await?,
            Effect::Strand => self.strand(run).await?,
            Effect::CloseLog(Phase::Plan) if run.life.only_updates_state => {
                self.log_line(&run.id, Phase::Plan, &state_update_result(run)).await?;
                self.close_log(&run.id, Phase::Plan).await?;
            }
            Effect::CloseLog(phase) => self.close_log(&run.id, phase).await?,
        }
        Ok(())
    }

    pub async fn job_of(&mut self, run: &Run) -> Result<JobRecord> {
        self.db.job(run.progress.job.as_ref().ok_or_else(|| Failure::not_found("job"))?).await
    }

    async fn end_job(&mut self, run: &Run, event: Event) -> Result<()> {
        let stage = match event {
            Event::Reported { .. } | Event::ReportedStateUpdate => JobStage::Reported,
            _ => JobStage::Revoked,
        };
        let job = JobRecord { stage, deadline: None, ..self.job_of(run).await? };
        self.db.announce(Topic::Job(job.id.clone()));
        self.move_job(&job).await
    }

    async fn dispatch(&mut self, run: &mut Run, event: Event, phase: Phase) -> Result<()> {
        // Tickets that expire one after another do not put off the end of the wait.
        let start_by = run.progress.start_by.filter(|_| event == Event::TicketExpired);
        let start_by = start_by.unwrap_or(self.now + self.context.settings.deadlines.queue_timeout);
        let job = JobRecord {
            id: JobId::random(),
            run: run.id.clone(),
            workspace: run.workspace.clone(),
            project: Some(self.workspace.project.clone()),
            phase,
            pool: run.execution.pool_id(),
            image: run.execution.image.clone(),
            created_at: self.now,
            low_priority: run.drift_check,
            stage: JobStage::Waiting,
            ticket: None,
            child: None,
            log_received: 0,
            overran: false,
            deadline: Some(start_by),
        };
        if event != Event::TicketExpired {
            run.progress.delays.clear();
        }
        run.progress.start_by = Some(start_by);
        run.progress.job = Some(job.id.clone());
        self.move_job(&job).await
    }

    /// Saves a job, and wakes those who watch the queue.
    pub async fn move_job(&mut self, job: &JobRecord) -> Result<()> {
        self.db.announce(Topic::Queue);
        if job.stage == JobStage::Waiting {
            self.db.announce(Topic::Waiting);
        }
        self.db.save_job(job).await
    }

    /// Queues the job of a run whose turn has come, or fails the run if its plan is stale.
    pub async fn give_turn(&mut self, run: &mut Run) -> Result<()> {
        if let Some(cause) = self.workspace.commits.why_overtaken(run.revision.as_ref())
            && run.life.mode != Mode::Speculative
        {
            let is_planned = run.life.phase == Phase::Apply;
            let event = if is_planned { Event::TurnCame { stale: true } } else { Event::Discard };
            run.progress.error = Some(cause.clone());
            return self.fire(run, event, Some(&cause)).await;
        }
        let stale = run.is_stale(&self.workspace);
        if run.life.phase == Phase::Plan {
            self.warn_of_unrestored(&run.id, Phase::Plan).await?;
        } else if !stale {
            // Rules and teams may have changed since the approvals were last counted.
            self.review_gate(run).await?;
            if run.life.is_held() {
                return Ok(());
            }
        }
        self.fire(run, Event::TurnCame { stale }, stale.then_some(STALE)).await
    }
}

/// The last line in the log of a plan that only updates the state. A CLI shows no apply log for it.
fn state_update_result(run: &Run) -> String {
    match (run.life.status, &run.progress.error) {
        (Status::Applied, _) => "The state is up to date.".to_owned(),
        (_, Some(error)) => format!("\nError: cannot update the state: {error}"),
        (_, None) => "The run was canceled before the state was updated.".to_owned(),
    }
}
