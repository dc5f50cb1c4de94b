//! A workspace as the API shows it, and the changes that a request asks of one.

use std::time::Duration;

use humantime::format_duration;
use serde::Deserialize;
use serde_json::{Value, json};

use super::jsonapi::{Data, Identifier, link, named};
use super::tags::{Binding, Tag};
use crate::protocol::EngineKind;
use crate::server::control::Caller;
use crate::server::failure::{Failure, Result};
use crate::server::store::{Access, Assessment, Lock, PoolId, Workspace, WorkspaceSettings};

/// This also turns off the CLIs' check of their own version.
const UNPINNED: &str = "latest";

pub fn resource(workspace: &Workspace, caller: &Caller) -> Value {
    let (settings, execution) = (&workspace.settings, &workspace.settings.execution);
    let (reason, holder) = match &workspace.lock {
        None => (None, None),
        Some(Lock::Person { reason, .. }) => (Some(reason.clone()), None),
        Some(Lock::Run { run }) => (Some(format!("held by {run}")), Some(run)),
        Some(Lock::Stranded { run, cause, .. }) => {
            (Some(format!("resources may exist outside the state after {run}: {cause}")), Some(run))
        }
    };
    let configuration = workspace.current_configuration.as_ref().map(|id| id.as_str());
    let assessment = workspace.drift.result.as_ref().map(Assessment::id);
    let relationships = [
        ("organization", "organizations", Some(workspace.organization.as_str())),
        ("current-run", "runs", holder.map(|id| id.as_str())),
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
    json!({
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
            "json-plan": settings.json_plan,
            "own-backend": execution.own_backend,
            "global-remote-state": settings.global_remote_state,
            "assessments-enabled": settings.assessments_enabled,
            "assessment-interval": format_duration(settings.assessment_interval()).to_string(),
            "tag-names": settings.tags,
            "locked": workspace.lock.is_some(),
            "locked-reason": reason,
            "structured-run-output-enabled": false,
            "permissions": permissions(workspace, caller),
        },
        "relationships": Value::from_iter(relationships),
    })
}

/// Without `can-force-delete`, a CLI would delete a workspace that has resources without asking.
fn permissions(workspace: &Workspace, caller: &Caller) -> Value {
    let needs = [
        ("can-read-settings", Access::Read),
        ("can-queue-run", Access::Plan),
        ("can-queue-apply", Access::Apply),
        ("can-queue-destroy", Access::Apply),
        ("can-lock", Access::Apply),
        ("can-unlock", Access::Apply),
        ("can-force-unlock", Access::Admin),
        ("can-update", Access::Admin),
        ("can-update-variable", Access::Admin),
        ("can-destroy", Access::Admin),
        ("can-force-delete", Access::Admin),
    ];
    Value::from_iter(needs.map(|(name, access)| (name, caller.may(access, &workspace.name))))
}

#[derive(Deserialize)]
pub struct Request {
    #[serde(default)]
    pub attributes: Attributes,
    #[serde(default)]
    relationships: Relationships,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Attributes {
    pub name: Option<String>,
    #[serde(deserialize_with = "named")]
    description: Option<Option<String>>,
    #[serde(deserialize_with = "named")]
    engine: Option<Option<EngineKind>>,
    #[serde(deserialize_with = "named")]
    terraform_version: Option<Option<String>>,
    #[serde(deserialize_with = "named")]
    working_directory: Option<Option<String>>,
    execution_mode: Option<ExecutionMode>,
    #[serde(deserialize_with = "named")]
    agent_pool_id: Option<Option<PoolId>>,
    #[serde(deserialize_with = "named")]
    image: Option<Option<String>>,
    #[serde(deserialize_with = "named")]
    timeout: Option<Option<String>>,
    auto_apply: Option<bool>,
    json_plan: Option<bool>,
    own_backend: Option<bool>,
    global_remote_state: Option<bool>,
    assessments_enabled: Option<bool>,
    #[serde(deserialize_with = "named")]
    assessment_interval: Option<Option<String>>,
    #[serde(deserialize_with = "named")]
    tag_names: Option<Option<Vec<String>>>,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum ExecutionMode {
    Remote,
    Agent,
    Local,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Relationships {
    tags: Option<Data<Vec<Tag>>>,
    tag_bindings: Option<Data<Vec<Binding>>>,
    agent_pool: Option<Data<Option<Identifier<PoolId>>>>,
}

fn set<T>(setting: &mut T, value: Option<T>) {
    if let Some(value) = value {
        *setting = value;
    }
}

fn period(name: &str, text: Option<Option<String>>) -> Result<Option<Option<Duration>>> {
    let parse = |text: String| {
        humantime::parse_duration(text.trim())
            .map_err(|_| Failure::invalid(format!("`{name}` is a duration such as 90s or 1h30m")))
    };
    text.map(|text| text.map(parse).transpose()).transpose()
}

impl Request {
    /// The `terraform-version` that a stock CLI sends by itself is no pin, and is not read.
    pub fn apply_to(self, settings: &mut WorkspaceSettings, from_cli: bool) -> Result<()> {
        let Self { attributes: new, relationships } = self;
        let execution = &mut settings.execution;
        let version = new.terraform_version.filter(|_| !from_cli);
        set(&mut execution.engine_version, version.map(|pin| pin.filter(|pin| pin != UNPINNED)));
        set(&mut execution.engine, new.engine);
        set(&mut execution.working_directory, new.working_directory.map(Option::unwrap_or_default));
        let pool = relationships.agent_pool.map(|pool| pool.data.map(|pool| pool.id));
        set(&mut execution.pool, new.agent_pool_id.or(pool));
        set(&mut execution.image, new.image);
        set(&mut execution.timeout, period("timeout", new.timeout)?);
        set(&mut execution.own_backend, new.own_backend);
        set(&mut settings.description, new.description.map(Option::unwrap_or_default));
        let is_local = new.execution_mode.map(|mode| mode == ExecutionMode::Local);
        set(&mut settings.local_execution, is_local);
        set(&mut settings.auto_apply, new.auto_apply);
        set(&mut settings.json_plan, new.json_plan);
        set(&mut settings.global_remote_state, new.global_remote_state);
        set(&mut settings.assessments_enabled, new.assessments_enabled);
        let interval = period("assessment-interval", new.assessment_interval)?;
        set(&mut settings.assessment_interval, interval);
        set(&mut settings.tags, new.tag_names.map(|names| names.into_iter().flatten().collect()));
        settings
            .tags
            .extend(relationships.tags.into_iter().flat_map(|tags| tags.data).map(Tag::name));
        let bindings =
            relationships.tag_bindings.map(|list| list.data.into_iter().map(Binding::pair));
        set(&mut settings.tag_bindings, bindings.map(Iterator::collect));
        Ok(())
    }
}
