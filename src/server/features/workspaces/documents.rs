//! A workspace as the API shows it.

use humantime::format_duration;
use serde_json::{Value, json};

use crate::server::authz::{Action, Principal, may};
use crate::server::base::PROJECT_ID;
use crate::server::http::jsonapi::link;
use crate::server::model::{Assessment, Lock, Workspace};

/// This also turns off the CLIs' check of their own version.
pub const UNPINNED: &str = "latest";

pub fn workspace_resource(workspace: &Workspace, principal: &Principal) -> Value {
    let (settings, execution) = (&workspace.settings, &workspace.settings.execution);
    let reason = match &workspace.lock {
        None => None,
        Some(Lock::Person { reason, .. }) => Some(reason.clone()),
        Some(Lock::Run { run }) => Some(format!("held by {run}")),
        Some(Lock::Stranded { run, cause, .. }) => {
            Some(format!("resources may exist outside the state after {run}: {cause}"))
        }
    };
    let configuration = workspace.current_configuration.as_ref().map(|id| id.as_str());
    let assessment = workspace.drift.result.as_ref().map(Assessment::id);
    let relationships = [
        ("organization", "organizations", Some(workspace.organization.as_str())),
        ("project", "projects", Some(PROJECT_ID)),
        ("current-run", "runs", workspace.current_run().map(|id| id.as_str())),
        ("current-configuration-version", "configuration-versions", configuration),
        ("current-assessment-result", "assessment-results", assessment.as_deref()),
        ("agent-pool", "agent-pools", execution.pool.as_ref().map(|id| id.as_str())),
        ("ssh-key", "ssh-keys", settings.ssh_key.as_ref().map(|id| id.as_str())),
    ];
    let relationships =
        relationships.into_iter().filter_map(|(name, kind, id)| Some((name, link(kind, id?))));
    let mode = match (settings.local_execution, &execution.pool) {
        (true, _) => "local",
        (_, Some(_)) => "agent",
        (_, None) => "remote",
    };
    let mut resource = json!({
        "type": "workspaces",
        "id": workspace.id,
        "attributes": {
            "name": workspace.name,
            "description": settings.description,
            "created-at": workspace.created_at,
            "engine": execution.engine,
            "terraform-version": execution.engine_version.as_deref().unwrap_or(UNPINNED),
            "working-directory": execution.working_directory,
            "execution-mode": mode,
            "operations": !settings.local_execution,
            "agent-pool-id": execution.pool,
            "image": execution.image,
            "timeout": execution.timeout.map(|timeout| format_duration(timeout).to_string()),
            "auto-apply": settings.auto_apply,
            "json-plan": !settings.declines_json_plan,
            "own-backend": execution.own_backend,
            "global-remote-state": settings.global_remote_state,
            "assessments-enabled": settings.assessments_enabled,
            "assessment-interval": format_duration(settings.assessment_interval()).to_string(),
            "tag-names": settings.tags,
            "locked": workspace.lock.is_some(),
            "locked-reason": reason,
            "structured-run-output-enabled": !execution.engine_colours,
            "permissions": permissions(workspace, principal),
        },
        "relationships": Value::from_iter(relationships),
    });
    let triggers = &settings.triggers;
    for (name, value) in [
        ("allow-destroy-plan", json!(!settings.refuse_destroy)),
        ("auto-apply-run-trigger", json!(triggers.auto_apply_run_trigger)),
        ("file-triggers-enabled", json!(triggers.file_triggers_enabled)),
        ("queue-all-runs", json!(triggers.queue_all_runs)),
        ("speculative-enabled", json!(triggers.speculative_enabled)),
        ("source-name", json!(settings.source_name)),
        ("source-url", json!(settings.source_url)),
    ] {
        resource["attributes"][name] = value;
    }
    resource
}

/// Without `can-force-delete`, a CLI would delete a workspace that has resources without asking.
fn permissions(workspace: &Workspace, principal: &Principal) -> Value {
    let needs = [
        ("can-read-settings", Action::ReadWorkspace),
        ("can-queue-run", Action::QueueRun),
        ("can-queue-apply", Action::ApplyRun),
        ("can-queue-destroy", Action::ApplyRun),
        ("can-lock", Action::Lock),
        ("can-unlock", Action::Lock),
        ("can-force-unlock", Action::BreakAnyLock),
        ("can-update", Action::UpdateWorkspace),
        ("can-update-variable", Action::ManageVariables),
        ("can-destroy", Action::DeleteWorkspace),
        ("can-force-delete", Action::DeleteWorkspace),
    ];
    let mut all =
        Value::from_iter(needs.map(|(name, action)| (name, may(principal, action, workspace))));
    if workspace.settings.refuse_destroy {
        all["can-queue-destroy"] = false.into();
    }
    all
}
