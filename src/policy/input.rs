//! `input.run`, in the shape that Terraform Enterprise gives it.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::protocol::{Job, RunFacts};

pub(super) fn run(job: &Job, facts: &RunFacts) -> Value {
    let of_environment = job.environment.iter().map(|it| (&it.key, "env", it.sensitive));
    let of_terraform = job.variables.iter().map(|it| (&it.key, "terraform", it.sensitive));
    let variables: BTreeMap<_, _> = (of_environment.chain(of_terraform))
        .map(|(key, category, sensitive)| {
            (key, json!({"category": category, "sensitive": sensitive}))
        })
        .collect();
    json!({
        "id": job.run_id,
        "created_at": facts.created_at,
        "created_by": facts.created_by,
        "message": facts.message,
        "commit_sha": facts.commit_sha,
        "is_destroy": job.options.destroy,
        "refresh": !job.options.skip_refresh,
        "refresh_only": job.options.refresh_only,
        "replace_addrs": job.options.replace_addrs,
        "speculative": facts.speculative,
        "target_addrs": job.options.target_addrs,
        "project": {"id": facts.project_id, "name": facts.project_name},
        "organization": {"name": job.organization},
        "variables": variables,
        "workspace": {
            "id": job.workspace_id,
            "name": job.workspace,
            "created_at": facts.workspace_created_at,
            "description": facts.workspace_description,
            "execution_mode": "agent",
            "auto_apply": facts.auto_apply,
            "tags": facts.tags,
            "working_directory": job.working_directory,
            "vcs_repo": facts.vcs_repo,
        },
    })
}
