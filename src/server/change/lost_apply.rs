//! Ends an apply whose state may lack resources, and tells the user which.

use super::transaction::Change;
use super::untracked_resources::Survey;
use crate::protocol::{JobId, Phase};
use crate::server::base::{Context, Failure, FailureKind, Result};
use crate::server::model::{JobRecord, LostApply, Run};

/// An agent that counts as lost may still be writing, and outdate one survey after another.
const MAX_SURVEYS: usize = 3;

impl<'a> Change<'a> {
    /// Like [`Change::of_job`], for an event that can leave an apply's state in doubt.
    pub async fn of_failing_job(context: &'a Context, id: &JobId) -> Result<(Self, JobRecord)> {
        Self::of_surveyed_job(context, id, JobRecord::is_leased).await
    }

    /// Like [`Change::of_failing_job`], for a job in a backup, which may have been claimed since.
    pub async fn of_restored_job(context: &'a Context, id: &JobId) -> Result<(Self, JobRecord)> {
        Self::of_surveyed_job(context, id, |job| job.deadline.is_some()).await
    }

    async fn of_surveyed_job(
        context: &'a Context,
        id: &JobId,
        may_have_begun: fn(&JobRecord) -> bool,
    ) -> Result<(Self, JobRecord)> {
        let needs_survey = |job: &JobRecord| job.phase == Phase::Apply && may_have_begun(job);
        let mut surveys = 0;
        loop {
            let seen = context.store.read().job(id).await?;
            if !needs_survey(&seen) {
                match Self::of_job(context, id).await? {
                    // An agent has claimed it in the meantime.
                    (_, job) if needs_survey(&job) => continue,
                    found => return Ok(found),
                }
            }
            let survey = Survey::of(context, &seen).await?;
            surveys += 1;
            let (mut change, job) = Self::of_job(context, id).await?;
            let is_current = survey.state == change.workspace.current_state
                && survey.log_received == job.log_received
                && survey.journal_size == change.db.lock_journal(&job.run).await?.unwrap_or(0);
            if is_current || surveys == MAX_SURVEYS {
                change.survey = Some(survey);
                return Ok((change, job));
            }
        }
    }

    /// Adds the way to recover and the list of untracked resources to the run's log and its error.
    pub(super) async fn list_untracked_resources(&mut self, run: &mut Run) -> Result<()> {
        let bug = || Failure::new(FailureKind::Internal, "an apply was ended without a survey");
        let survey = self.survey.take().ok_or_else(bug)?;
        let is_unrestored = run.life.journal_is_ahead;
        self.workspace.lost_apply = Some(LostApply { is_unrestored, ..LostApply::of(&run.id) });
        let advice = match (run.life.was_force_canceled(), run.life.journal_is_ahead) {
            (false, _) => "To complete the state and unlock the workspace, run:",
            (true, false) => "To add any newer state that the agent still delivers, run:",
            (true, true) => {
                "The journal may hold results that the state lacks, so the workspace stays locked \
                 in spite of the force-cancel. To store them and unlock it, run:"
            }
        };
        let list = survey.into_report(run, &self.workspace);
        let report = format!("{advice}\n  {}\n\n{list}", self.workspace.recover_command());
        self.log_line(&run.id, Phase::Apply, &format!("\n{report}")).await?;
        let cause = run.progress.error.take().unwrap_or_else(|| "the apply was cut short".into());
        run.progress.error = Some(format!("{cause}\n\n{report}"));
        Ok(())
    }
}
