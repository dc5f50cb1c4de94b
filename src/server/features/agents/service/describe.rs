//! Everything that an agent is told about its job.

use std::time::Duration;

use crate::protocol::{
    ArtifactUrls, EnvVar, Job, MODULES_PATH, Phase, Registry, Secret, SharedStates, TerragruntJob,
    Variable,
};
use crate::server::base::{Context, Result, UrlPurpose};
use crate::server::features::{
    dependencies, identities, network, policies, registry, ssh_keys, variables,
};
use crate::server::model::{
    Category, Export, JobRecord, JobStage, Mode, Run, Workspace, engine_request_of,
};

/// A job that an agent holds, with what it belongs to.
pub struct Leased {
    pub job: JobRecord,
    pub run: Run,
    pub workspace: Workspace,
}

/// Builds the job that the agent is sent, with URLs under `origin`.
pub async fn describe_job(context: &Context, leased: Leased, origin: &str) -> Result<Job> {
    let Leased { job: record, run, workspace } = leased;
    let mut db = context.store.read();
    let deadlines = &context.settings.deadlines;
    let timeout = context.job_timeout(run.execution.timeout);
    let expiry = record.created_at
        + deadlines.queue_timeout
        + deadlines.job_grant_lifetime()
        + timeout.saturating_sub(deadlines.job_timeout);
    let url =
        |purpose| Secret::from(context.signer.url(origin, purpose, record.id.as_str(), expiry));
    let mut job = Job::new(record.phase, run.id.clone(), &workspace.organization, &workspace.name);
    job.workspace_id = Some(workspace.id.clone());
    job.working_directory = run.execution.working_directory.clone();
    // The payload counts in whole seconds.
    job.timeout = timeout.max(Duration::from_secs(1));
    job.engine = engine_request_of(&run);
    if run.execution.wrapper.is_some() {
        job.terragrunt = Some(TerragruntJob {
            units: dependencies::service::units_for(&mut db, &workspace).await?,
        });
    }
    job.options = run.options.clone();
    let levels = network::service::levels_in(context, &mut db, &workspace, &record.pool).await?;
    job.network.clone_from(levels.of(record.phase));
    let variables = db.variables(&record.run).await?;
    let of = |category| variables::service::variables_for_job(&variables, category, record.phase);
    let env_var = |Variable { key, value, sensitive, .. }| EnvVar { key, value, sensitive };
    job.variables = of(Category::Terraform);
    job.environment = of(Category::Env).into_iter().map(env_var).collect();
    job.backend = run.execution.own_backend.then(|| of(Category::Backend));
    if workspace.current_state.is_some() || run.execution.own_backend {
        job.former_values =
            variables::service::former_values_for_job(&mut db, &workspace.id, &variables, &job)
                .await?;
    }
    let is_plan = record.phase == Phase::Plan;
    if let Some(key) = workspace.settings.ssh_key.as_ref().filter(|_| is_plan) {
        job.ssh_key = Some(ssh_keys::service::private_key(context, key).await?);
    }
    if is_plan {
        job.policies = policies::service::policies_for_job(&mut db, &run, &workspace).await?;
    }
    let token = |purpose| Secret::from(context.signer.grant(purpose, record.id.as_str(), expiry));
    job.token = Some(token(UrlPurpose::RunToken));
    job.shared_states = Some(SharedStates {
        hosts: context.settings.host_names(),
        api: format!("{origin}/api/v2/"),
        token: token(UrlPurpose::RunCodeToken),
    });
    job.registries = vec![Registry {
        hosts: registry::service::hosts(context).await?,
        url: Some(format!("{origin}{MODULES_PATH}")),
        token: token(UrlPurpose::RunCodeToken),
    }];
    let export =
        |export: Export| (is_plan && run.expects(export)).then(|| url(export.url_purpose()));
    job.urls = ArtifactUrls {
        configuration: Some(url(UrlPurpose::JobConfiguration)),
        snapshot: (run.life.mode != Mode::Speculative).then(|| url(UrlPurpose::JobSnapshot)),
        log: Some(url(UrlPurpose::JobLog)),
        module_list: (is_plan && run.life.mode != Mode::Speculative)
            .then(|| url(UrlPurpose::JobModuleList)),
        json_plan: export(Export::JsonPlan),
        provider_schemas: export(Export::ProviderSchemas),
        change_list: export(Export::ChangeList),
        redacted_plan: export(Export::RedactedPlan),
        findings: export(Export::Findings),
    };
    if let JobStage::Claimed { until } = record.stage {
        identities::service::add_identities(context, &mut job, origin, until).await?;
    }
    Ok(job)
}
