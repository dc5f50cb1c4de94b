//! Keeps a plan's job open after its result, until its agent has delivered the JSON plan.

use std::time::Duration;

use super::transaction::Change;
use crate::protocol::JobId;
use crate::server::base::{Result, Topic};
use crate::server::model::JobRecord;

const EXPORT_TIMEOUT: Duration = Duration::from_secs(10 * 60);

impl Change<'_> {
    /// Keeps the job of a successful plan open, while some of its exports have yet to come.
    pub async fn await_exports(&mut self, job: &JobId) -> Result<()> {
        let deadline = Some(self.now + EXPORT_TIMEOUT);
        let job = JobRecord { deadline, ..self.db.job(job).await? };
        self.move_job(&job).await
    }

    /// Closes the job, whatever it has delivered.
    pub async fn end_exports(&mut self, job: JobRecord) -> Result<()> {
        let mut run = self.db.run(&job.run).await?;
        run.progress.exporting = false;
        self.db.announce(Topic::Log(run.id.clone()));
        self.review_gate(&mut run).await?;
        self.notify_exports_ended(&run).await?;
        self.move_job(&JobRecord { deadline: None, ..job }).await
    }
}
