//! Everything that an agent is told about its job.

use std::time::Duration;

use super::Control;
use crate::protocol::{ArtifactUrls, EngineKind, EngineRequest, Job, Secret};
use crate::server::failure::Result;
use crate::server::runs::Mode;
use crate::server::signing::Right;
use crate::server::store::{JobRecord, JobStage, Run};

impl Control {
    /// How long each of the run's jobs may take.
    pub fn timeout_of(&self, run: &Run) -> Duration {
        run.execution.timeout.unwrap_or(self.settings.deadlines.job_timeout)
    }

    /// The job, with URLs under `origin`.
    pub(super) async fn describe(&self, record: &JobRecord, origin: &str) -> Result<Job> {
        let mut db = self.store.read();
        let (run, workspace) = (db.run(&record.run).await?, db.workspace(&record.workspace).await?);
        let deadlines = &self.settings.deadlines;
        let timeout = self.timeout_of(&run);
        let expiry = record.created_at
            + deadlines.queue_timeout
            + deadlines.job_grant_lifetime()
            + timeout.saturating_sub(deadlines.job_timeout);
        let url = |right| Secret::from(self.signer.url(origin, right, record.id.as_str(), expiry));
        let mut job =
            Job::new(record.phase, run.id.clone(), &workspace.organization, &workspace.name);
        job.workspace_id = Some(workspace.id.clone());
        job.working_directory = run.execution.working_directory.clone();
        // The payload counts in whole seconds.
        job.timeout = timeout.max(Duration::from_secs(1));
        job.engine = engine(&run);
        job.options = run.options.clone();
        job.backend = run.execution.own_backend.then(Vec::new);
        job.variables = db.variables(&record.run).await?;
        job.token = Some(self.signer.grant(Right::RunToken, record.id.as_str(), expiry).into());
        job.urls = ArtifactUrls {
            configuration: Some(url(Right::JobConfiguration)),
            snapshot: (run.life.mode != Mode::Speculative).then(|| url(Right::JobSnapshot)),
            log: Some(url(Right::JobLog)),
            ..ArtifactUrls::default()
        };
        if let JobStage::Claimed { until } = record.stage {
            self.identify(&mut job, origin, until).await?;
        }
        Ok(job)
    }
}

/// A version means nothing without its engine, so it does not depend on which CLI queued the run.
fn engine(run: &Run) -> EngineRequest {
    let version = run.execution.engine_version.clone();
    EngineRequest {
        kind: run.execution.engine.or(version.as_ref().map(|_| EngineKind::Terraform)),
        preferred: run.engine,
        version,
        ..EngineRequest::default()
    }
}
