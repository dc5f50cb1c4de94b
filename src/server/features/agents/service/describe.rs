//! Everything that an agent is told about its job.

use std::time::Duration;

use crate::protocol::{ArtifactUrls, EnvVar, Job, Phase, Secret, SharedStates, Variable};
use crate::server::base::{Control, HOSTNAME, Result, Right};
use crate::server::features::variables::service::{for_job, variables_for_job};
use crate::server::model::{
    Category, Export, JobRecord, JobStage, Mode, Run, Workspace, request_of,
};

/// A job that an agent holds, with what it belongs to.
pub struct Leased {
    pub job: JobRecord,
    pub run: Run,
    pub workspace: Workspace,
}

impl Control {
    /// The job, with URLs under `origin`.
    pub async fn describe(&self, leased: Leased, origin: &str) -> Result<Job> {
        let Leased { job: record, run, workspace } = leased;
        let mut db = self.store.read();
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
        job.engine = request_of(&run);
        job.options = run.options.clone();
        let variables = db.variables(&record.run).await?;
        let of = |category| variables_for_job(&variables, category, record.phase);
        let env_var = |Variable { key, value, sensitive, .. }| EnvVar { key, value, sensitive };
        job.variables = of(Category::Terraform);
        job.environment = of(Category::Env).into_iter().map(env_var).collect();
        job.backend = run.execution.own_backend.then(|| of(Category::Backend));
        if workspace.current_state.is_some() || run.execution.own_backend {
            job.former_values = for_job(&mut db, &workspace.id, &variables, &job).await?;
        }
        let is_plan = record.phase == Phase::Plan;
        if let Some(key) = workspace.settings.ssh_key.as_ref().filter(|_| is_plan) {
            let key = db.ssh_key(key).await?;
            job.ssh_key = Some(db.unseal(key.id.as_str(), &key.value)?);
        }
        let token = |right| Secret::from(self.signer.grant(right, record.id.as_str(), expiry));
        job.token = Some(token(Right::RunToken));
        job.shared_states = Some(SharedStates {
            hosts: self.host_names(),
            api: format!("{origin}/api/v2/"),
            token: token(Right::RunCodeToken),
        });
        let export = |export| (is_plan && run.expects(export)).then(|| url(Right::export(export)));
        job.urls = ArtifactUrls {
            configuration: Some(url(Right::JobConfiguration)),
            snapshot: (run.life.mode != Mode::Speculative).then(|| url(Right::JobSnapshot)),
            log: Some(url(Right::JobLog)),
            json_plan: export(Export::JsonPlan),
            provider_schemas: export(Export::ProviderSchemas),
            change_list: export(Export::ChangeList),
            redacted_plan: export(Export::RedactedPlan),
        };
        if let JobStage::Claimed { until } = record.stage {
            self.identify(&mut job, origin, until).await?;
        }
        Ok(job)
    }

    /// What configurations may call this server.
    fn host_names(&self) -> Vec<String> {
        let public = self.settings.public_address.as_deref().and_then(|url| url.split('/').nth(2));
        let is_name = |host: &&str| *host != HOSTNAME && !host.contains(['[', '@', '_']);
        public.filter(is_name).into_iter().chain([HOSTNAME]).map(str::to_owned).collect()
    }

    /// How long each of the run's jobs may take.
    pub fn timeout_of(&self, run: &Run) -> Duration {
        run.execution.timeout.unwrap_or(self.settings.deadlines.job_timeout)
    }
}
