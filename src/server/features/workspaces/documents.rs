//! A workspace and its tags, as the API shows them.

use std::collections::BTreeSet;

use humantime::format_duration;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::protocol::{EngineKind, Wrapper};
use crate::server::authz::{Action, Principal, may};
use crate::server::base::{PoolId, UserId};
use crate::server::http::bindings::{BindingAttributes, effective_bindings, tag_id};
use crate::server::http::jsonapi::{NameOnly, Resource};
use crate::server::model::{
    Assessment, Lock, Project, Workspace, WorkspaceSettings, workspace_path,
};

/// The `terraform-version` of a workspace that pins none. It turns off a CLI's check of its own version.
pub const UNPINNED: &str = "latest";

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct WorkspaceAttributes {
    name: String,
    description: String,
    created_at: Timestamp,
    engine: Option<EngineKind>,
    pub terraform_version: String,
    working_directory: String,
    wrapper: Option<Wrapper>,
    execution_mode: ExecutionMode,
    operations: bool,
    agent_pool_id: Option<PoolId>,
    image: Option<String>,
    timeout: Option<String>,
    auto_apply: bool,
    allow_destroy_plan: bool,
    json_plan: bool,
    pub structured_run_output_enabled: bool,
    own_backend: bool,
    global_remote_state: bool,
    project_remote_state: bool,
    share_only_outputs: bool,
    assessments_enabled: bool,
    assessment_interval: String,
    auto_apply_run_trigger: bool,
    file_triggers_enabled: bool,
    queue_all_runs: bool,
    speculative_enabled: bool,
    vcs_repo: Option<VcsRepo>,
    trigger_patterns: Vec<String>,
    trigger_prefixes: Vec<String>,
    branches_need_consent: bool,
    plans_in_public_comments: bool,
    source_name: Option<String>,
    source_url: Option<String>,
    tag_names: BTreeSet<String>,
    resource_count: Option<u64>,
    locked: bool,
    locked_reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    awaits_cut_over_from: Option<String>,
    permissions: Permissions,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct VcsRepo {
    identifier: String,
    display_identifier: String,
    oauth_token_id: String,
    /// It is empty for the default branch.
    branch: String,
    ingress_submodules: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ExecutionMode {
    Remote,
    Agent,
    Local,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Permissions {
    can_read_settings: bool,
    can_queue_run: bool,
    can_queue_apply: bool,
    can_queue_destroy: bool,
    can_lock: bool,
    can_unlock: bool,
    can_force_unlock: bool,
    can_update: bool,
    can_update_variable: bool,
    can_destroy: bool,
    /// Without this member, a CLI would delete a workspace that has resources without asking.
    can_force_delete: bool,
}

pub fn workspace_resource(
    workspace: &Workspace,
    principal: &Principal,
) -> Resource<WorkspaceAttributes> {
    let settings = &workspace.settings;
    let (execution, triggers) = (&settings.execution, &settings.triggers);
    let attributes = WorkspaceAttributes {
        name: workspace.name.clone(),
        description: settings.description.clone(),
        created_at: workspace.created_at,
        engine: execution.engine,
        terraform_version: execution.engine_version.as_deref().unwrap_or(UNPINNED).to_owned(),
        working_directory: execution.working_directory.clone(),
        wrapper: execution.wrapper,
        execution_mode: execution_mode(settings),
        operations: !settings.local_execution,
        agent_pool_id: execution.pool.clone(),
        image: execution.image.clone(),
        timeout: execution.timeout.map(|timeout| format_duration(timeout).to_string()),
        auto_apply: settings.auto_apply,
        allow_destroy_plan: !settings.refuse_destroy,
        json_plan: !settings.declines_json_plan,
        structured_run_output_enabled: !execution.engine_colours,
        own_backend: execution.own_backend,
        global_remote_state: settings.global_remote_state,
        project_remote_state: settings.project_remote_state,
        share_only_outputs: settings.share_only_outputs,
        assessments_enabled: settings.assessments_enabled,
        assessment_interval: format_duration(settings.assessment_interval()).to_string(),
        auto_apply_run_trigger: triggers.auto_apply_run_trigger,
        file_triggers_enabled: triggers.file_triggers_enabled,
        queue_all_runs: triggers.queue_all_runs,
        speculative_enabled: triggers.speculative_enabled,
        vcs_repo: settings.git.repository.as_ref().map(|link| VcsRepo {
            identifier: link.identifier.clone(),
            display_identifier: link.identifier.clone(),
            oauth_token_id: link.connection.token_id(),
            branch: link.branch.clone().unwrap_or_default(),
            ingress_submodules: link.submodules,
        }),
        trigger_patterns: settings.git.trigger_patterns.clone(),
        trigger_prefixes: settings.git.trigger_prefixes.clone(),
        branches_need_consent: settings.git.branches_need_consent,
        plans_in_public_comments: settings.git.plans_in_public_comments,
        source_name: settings.source_name.clone(),
        source_url: settings.source_url.clone(),
        tag_names: settings.tags.clone(),
        resource_count: workspace
            .current_state
            .as_ref()
            .map_or(Some(0), |_| workspace.resource_count),
        locked: workspace.lock.is_some(),
        locked_reason: workspace.lock.as_ref().map(|lock| lock_reason(workspace, lock)),
        awaits_cut_over_from: workspace.arriving_from().map(str::to_owned),
        permissions: permissions(workspace, principal),
    };
    let configuration = workspace.current_configuration.as_ref();
    let assessment = workspace.drift.result.as_ref().map(Assessment::id);
    let (holder_kind, holder) = match &workspace.lock {
        Some(Lock::Run { run } | Lock::Stranded { run, .. }) => ("runs", Some(run.as_str())),
        Some(Lock::Person { holder, .. }) => ("users", holder.user.as_ref().map(UserId::as_str)),
        Some(Lock::Arriving { .. }) | None => ("users", None),
    };
    Resource::new("workspaces", &workspace.id, attributes)
        .with_url("self-html", workspace_path(workspace))
        .in_organization()
        .link("project", "projects", &workspace.project)
        .link_or_null("current-run", "runs", workspace.current_run())
        .link_or_null("current-state-version", "state-versions", workspace.current_state.as_ref())
        .link_optional("locked-by", holder_kind, holder)
        .link_optional("current-configuration-version", "configuration-versions", configuration)
        .link_optional("current-assessment-result", "assessment-results", assessment)
        .link_optional("agent-pool", "agent-pools", execution.pool.as_ref())
        .link_optional("ssh-key", "ssh-keys", settings.ssh_key.as_ref())
}

fn execution_mode(settings: &WorkspaceSettings) -> ExecutionMode {
    if settings.local_execution {
        ExecutionMode::Local
    } else if settings.execution.pool.is_some() {
        ExecutionMode::Agent
    } else {
        ExecutionMode::Remote
    }
}

fn lock_reason(workspace: &Workspace, lock: &Lock) -> String {
    match lock {
        Lock::Person { reason, .. } => reason.clone(),
        Lock::Arriving { from } => format!("awaits its cut-over from {from}"),
        Lock::Run { run } => format!("held by {run}"),
        Lock::Stranded { run, cause, .. } => {
            let command = workspace.recover_command();
            format!("needs `{command}`: resources may exist outside the state after {run}: {cause}")
        }
    }
}

fn permissions(workspace: &Workspace, principal: &Principal) -> Permissions {
    let can = |action| may(principal, action, workspace);
    Permissions {
        can_read_settings: can(Action::ReadWorkspace),
        can_queue_run: can(Action::QueueRun),
        can_queue_apply: can(Action::ApplyRun),
        can_queue_destroy: can(Action::ApplyRun) && !workspace.settings.refuse_destroy,
        can_lock: can(Action::Lock),
        can_unlock: can(Action::Lock),
        can_force_unlock: can(Action::BreakAnyLock),
        can_update: can(Action::UpdateWorkspace),
        can_update_variable: can(Action::ManageVariables),
        can_destroy: can(Action::DeleteWorkspace),
        can_force_delete: can(Action::DeleteWorkspace),
    }
}

#[derive(Serialize)]
pub struct NewWorkspaceAttributes {
    locked: bool,
}

/// What holds for every new workspace, so that a request to create one may repeat it.
pub fn new_workspace_resource() -> Resource<NewWorkspaceAttributes> {
    Resource::new("workspaces", "", NewWorkspaceAttributes { locked: false })
}

/// A workspace that may read another's state.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Consumer {
    Readable(Box<Resource<WorkspaceAttributes>>),
    /// The caller may not read it, but needs its id and name to manage the list.
    Hidden(Resource<NameOnly>),
}

pub fn consumer_resource(workspace: &Workspace, principal: &Principal) -> Consumer {
    if may(principal, Action::ReadWorkspace, workspace) {
        Consumer::Readable(Box::new(workspace_resource(workspace, principal)))
    } else {
        let attributes = NameOnly { name: workspace.name.clone() };
        Consumer::Hidden(Resource::new("workspaces", &workspace.id, attributes))
    }
}

pub fn tag_resource(name: &str) -> Resource<NameOnly> {
    Resource::new("tags", tag_id(name), NameOnly { name: name.to_owned() })
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct CountedTag {
    name: String,
    instance_count: usize,
}

/// A tag in the organization's list, with the number of workspaces that have it.
pub fn counted_tag_resource((name, count): &(String, usize)) -> Resource<CountedTag> {
    let attributes = CountedTag { name: name.clone(), instance_count: *count };
    Resource::new("tags", tag_id(name), attributes).in_organization()
}

/// The workspace's bindings, and those of its project for the keys that it does not bind itself.
pub fn effective_binding_resources(
    workspace: &Workspace,
    project: &Project,
) -> Vec<Resource<BindingAttributes>> {
    let own = &workspace.settings.tag_bindings;
    let inherited = effective_bindings(workspace.id.as_str(), &project.tag_bindings)
        .filter(|binding| !own.contains_key(&binding.attributes.key))
        // go-tfe looks for the link, and its second version for the relationship.
        .map(|binding| {
            let path = format!("/api/v2/projects/{}", project.id);
            binding.with_url("inherited-from", path).link("inherited-from", "projects", &project.id)
        });
    effective_bindings(workspace.id.as_str(), own).chain(inherited).collect()
}
