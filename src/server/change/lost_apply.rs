//! Ends an apply whose state may lack resources, and tells the user which.

use super::transaction::Change;
use super::untracked_resources::Survey;
use crate::protocol::{JobId, Phase};
use crate::server::base::{Context, Failure, FailureKind, Result};
use crate::server::model::{JobRecord, Run};

/// An agent that counts as lost may still be writing, and outdate one survey after another.
const MAX_SURVEYS: usize = 3;

impl<'a> Change<'a> {
    /// Like [`Change::of_job`], for an event that can leave an apply's state in doubt.
    pub async fn of_failing_job(context: &'a Context, id: &JobId) -> Result<(Self, JobRecord)> {
        let mut surveys = 0;
        loop {
            let seen = context.store.read().job(id).await?;
            if seen.phase == Phase::Plan || seen.deadline.is_none() {
                return Self::of_job(context, id).await;
            }
            let survey = Survey::of(context, &seen).await?;
            surveys += 1;
            let (mut change, job) = Self::of_job(context, id).await?;
            let is_current = survey.state == change.workspace.current_state
                && survey.log_received == job.log_received;
            if is_current || surveys == MAX_SURVEYS {
                change.survey = Some(survey);
                return Ok((change, job));
            }
        }
    }

    /// Adds the list of untracked resources to the run's log and to its error.
    pub(super) async fn list_untracked_resources(&mut self, run: &mut Run) -> Result<()> {
        let bug = || Failure::new(FailureKind::Internal, "an apply was ended without a survey");
        let report = self.survey.take().ok_or_else(bug)?.into_report(run, &self.workspace);
        self.log_line(&run.id, Phase::Apply, &format!("\n{report}")).await?;
        let cause = run.progress.error.take().unwrap_or_else(|| "the apply was cut short".into());
        run.progress.error = Some(format!("{cause}\n\n{report}"));
        Ok(())
    }
}
