//! Creates workspaces, and changes their settings.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::relocation::{Relocation, is_name_free};
use crate::protocol::{EngineKind, Pin, WorkspaceId};
use crate::server::authz::{Action, Principal, Resource, authorize, may};
use crate::server::base::{
    AuditEntry, Context, Db, Failure, ORGANIZATION, PoolId, ProjectId, Result, check_description,
    check_name, check_tags,
};
use crate::server::change::Change;
use crate::server::features::workspaces::queries;
use crate::server::features::{git_hosts, pools, ssh_keys, teams};
use crate::server::model::{
    Execution, Mode, Workspace, WorkspaceSettings, names_releases, pinned, remembered,
};

const MAX_PATH_BYTES: usize = 1024;
const MAX_STATE_CONSUMERS: usize = 1000;
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// Like [`create_workspace_in`], for the default project.
pub async fn create_workspace(
    context: &Context,
    principal: &Principal,
    organization: String,
    name: String,
    edit: impl FnOnce(&mut WorkspaceSettings) -> Result<()>,
) -> Result<Option<Workspace>> {
    context.store.read().require_organization(&organization).await?;
    create_workspace_in(context, principal, ProjectId::default(), name, edit).await
}

/// Returns `None` if the name is taken, in any case of its letters.
pub async fn create_workspace_in(
    context: &Context,
    principal: &Principal,
    project: ProjectId,
    name: String,
    edit: impl FnOnce(&mut WorkspaceSettings) -> Result<()>,
) -> Result<Option<Workspace>> {
    check_name("a workspace's name", &name)?;
    authorize(principal, Action::CreateWorkspace, Resource::NewWorkspace(&name, &project))?;
    let mut workspace = Workspace {
        id: WorkspaceId::random(),
        organization: ORGANIZATION.to_owned(),
        name,
        project,
        created_at: Timestamp::now(),
        settings: WorkspaceSettings::default(),
        lock: None,
        current_state: None,
        resource_count: None,
        current_configuration: None,
        last_run: None,
        lost_apply: None,
        commits: Default::default(),
        drift: Default::default(),
    };
    require_unclaimed_name(context, principal, &workspace).await?;
    let mut db = context.store.write().await?;
    let project = db.hold_project(&workspace.project).await?;
    workspace.settings.execution.pool =
        pools::service::pool_for_new(context, &mut db, &workspace).await?;
    let chosen = workspace.settings.execution.pool.clone();
    // `remote` in a request asks for no pool in particular, so it keeps the one that was chosen.
    let edit = |settings: &mut WorkspaceSettings| {
        edit(settings)?;
        settings.execution.pool = settings.execution.pool.take().or(chosen);
        Ok(())
    };
    let mut changed = revise(context, &mut db, principal, &mut workspace, edit).await?;
    pools::service::require_open_pool(context, &mut db, &workspace).await?;
    if !is_name_free(&mut db, &workspace.name, &workspace.id).await?
        || !queries::add_workspace(&mut db, &workspace).await?
    {
        return Ok(None);
    }
    if !project.is_default() {
        changed.insert("project".to_owned(), json!(project.name));
    }
    let act = AuditEntry::new("workspace.create", &workspace.id, changed.into());
    db.audit(principal, act.in_workspace(&workspace.name)).await?;
    db.commit().await.map(|()| Some(workspace))
}

/// A project's admin must not take a name that someone else's pattern covers. That one's `init` would
/// find the workspace, and put their state where this admin can read it.
async fn require_unclaimed_name(
    context: &Context,
    principal: &Principal,
    workspace: &Workspace,
) -> Result<()> {
    let (name, nameless) =
        (&workspace.name, Workspace { name: String::new(), ..workspace.clone() });
    if may(principal, Action::CreateWorkspace, Resource::WorkspaceName(name))
        || !teams::service::someone_gains_by_rename(&mut context.store.read(), &nameless, name)
            .await?
    {
        return Ok(());
    }
    Err(Failure::forbidden(format!(
        "someone outside the project has a right on the name {name}; choose another, or ask an operator"
    )))
}

pub async fn update_workspace(
    context: &Context,
    principal: &Principal,
    id: &WorkspaceId,
    edit: impl FnOnce(&mut WorkspaceSettings) -> Result<()>,
) -> Result<Workspace> {
    relocate_workspace(context, principal, id, Relocation::default(), edit).await
}

/// Like [`update_workspace`], but also renames or moves it. Either all is changed, or nothing.
pub async fn relocate_workspace(
    context: &Context,
    principal: &Principal,
    id: &WorkspaceId,
    to: Relocation,
    edit: impl FnOnce(&mut WorkspaceSettings) -> Result<()>,
) -> Result<Workspace> {
    let to = to.checked(context, principal, id).await?;
    let mut change = Change::begin_as(context, principal, Action::UpdateWorkspace, id).await?;
    to.enter_project(&mut change, principal).await?;
    let changed = revise(context, &mut change.db, principal, &mut change.workspace, edit).await?;
    let was_local = change.as_found.settings.local_execution;
    if to.project.is_some() || (was_local && !change.workspace.settings.local_execution) {
        pools::service::require_open_pool(context, &mut change.db, &change.workspace).await?;
    }
    to.take_name(&mut change, principal).await?;
    if !changed.is_empty() {
        change.audit(principal, "workspace.update", id, changed.into()).await?;
    }
    change.commit().await
}

/// Every change of settings comes through here. Returns the new values, for the audit trail.
async fn revise(
    context: &Context,
    db: &mut Db,
    principal: &Principal,
    workspace: &mut Workspace,
    edit: impl FnOnce(&mut WorkspaceSettings) -> Result<()>,
) -> Result<Map<String, Value>> {
    let old = workspace.settings.clone();
    edit(&mut workspace.settings)?;
    workspace.settings.execution.pool.take_if(|pool| *pool == PoolId::default());
    complete_pin(db, workspace, &old.execution).await?;
    let new = &workspace.settings;
    check(new)?;
    if new.execution.own_backend && !old.execution.own_backend {
        require_no_state(db, workspace).await?;
    }

    if new.execution.pool != old.execution.pool || new.ssh_key != old.ssh_key {
        authorize(principal, Action::AssignPoolOrSshKey, Resource::Site).map_err(|refusal| {
            Failure::forbidden(format!(
                "the request changes the pool or the SSH key, and {refusal}"
            ))
        })?;
    }
    if let Some(key) = new.ssh_key.as_ref().filter(|_| new.ssh_key != old.ssh_key) {
        ssh_keys::service::hold_key(db, key).await?;
    }
    pools::service::check_pool_and_image(context, db, workspace, &old.execution).await?;
    git_hosts::service::follow_settings(db, principal, &old, new).await?;
    for consumer in new.state_consumers.difference(&old.state_consumers) {
        db.workspace(consumer).await?;
    }
    let before = flattened(&old);
    Ok(flattened(new).into_iter().filter(|(name, value)| before.get(name) != Some(value)).collect())
}

/// Fails if the workspace has state, a lock, or a run that could still write state.
async fn require_no_state(db: &mut Db, workspace: &Workspace) -> Result<()> {
    if workspace.current_state.is_some() {
        return Err(Failure::invalid(
            "the workspace has state here, which `own-backend` would leave behind; move it with \
             `outrider state pull` and that backend's `terraform state push`, and give the \
             backend to a new workspace",
        ));
    }
    let runs = db.open_runs_of(&workspace.id).await?;
    if workspace.lock.is_some() || runs.iter().any(|run| run.life.mode != Mode::Speculative) {
        return Err(Failure::conflict(
            "the workspace is locked or has unfinished runs, whose state `own-backend` would \
             leave behind; cancel or discard them, and unlock it",
        ));
    }
    Ok(())
}

fn flattened(settings: &WorkspaceSettings) -> BTreeMap<String, Value> {
    let period =
        |period: Option<Duration>| period.map(|p| humantime::format_duration(p).to_string());
    let periods = json!({
        "timeout": period(settings.execution.timeout),
        "assessment_interval": period(settings.assessment_interval),
    });
    [json!(settings), json!(settings.execution), periods]
        .into_iter()
        .flat_map(|fields| fields.as_object().cloned().unwrap_or_default())
        .filter(|(name, _)| name != "execution")
        .map(|(name, value)| (name.replace('_', "-"), value))
        .collect()
}

fn check(settings: &WorkspaceSettings) -> Result<()> {
    let refuse = |detail: &str| Err(Failure::invalid(detail));
    let execution = &settings.execution;
    check_description(&settings.description)?;
    if [&settings.source_name, &settings.source_url]
        .into_iter()
        .flatten()
        .any(|it| it.len() > MAX_PATH_BYTES)
    {
        return refuse(&format!(
            "`source-name` and `source-url` have at most {MAX_PATH_BYTES} bytes"
        ));
    }
    let dir = &execution.working_directory;
    let escapes = dir.starts_with('/') || dir.split('/').any(|part| part == "..");
    if escapes || dir.len() > MAX_PATH_BYTES || dir.contains(char::is_control) {
        return refuse(&format!(
            "`working-directory` is a relative path inside the configuration, without `..`, of at \
             most {MAX_PATH_BYTES} bytes"
        ));
    }
    if execution.engine_version.as_deref().is_some_and(|version| Pin::parse(version).is_none()) {
        return refuse(
            "`terraform-version` is an exact version such as 1.11.5, a constraint such as \
             `~> 1.11.0`, `from-file` or `latest`",
        );
    }
    let is_within = |period: Option<Duration>, longest| {
        period.is_none_or(|period| (Duration::from_secs(1)..=longest).contains(&period))
    };
    if !is_within(execution.timeout, DAY) {
        return refuse("`timeout` is from 1s to 24h");
    }
    if !is_within(settings.assessment_interval, 366 * DAY) {
        return refuse("`assessment-interval` is from 1s to 366d");
    }
    if execution.own_backend && execution.wrapper.is_some() {
        return refuse(
            "with a `wrapper` this server holds the state, so `own-backend` must be off",
        );
    }
    if execution.own_backend && settings.local_execution {
        return refuse("with `own-backend` and local execution nothing would be left to do here");
    }
    if settings.state_consumers.len() > MAX_STATE_CONSUMERS {
        return refuse(&format!(
            "a state has at most {MAX_STATE_CONSUMERS} consumers; set `global-remote-state`"
        ));
    }
    check_tags("a workspace", &settings.tags, &settings.tag_bindings)
}

/// A first version that is given without an engine must not turn OpenTofu's state over to Terraform.
async fn complete_pin(db: &mut Db, workspace: &mut Workspace, old: &Execution) -> Result<()> {
    let new = &workspace.settings.execution;
    if new.engine.is_none() && names_releases(new) && pinned(old).is_none() {
        let engine = remembered(db, workspace).await?;
        workspace.settings.execution.engine = engine.filter(|kind| *kind == EngineKind::Tofu);
    }
    Ok(())
}
