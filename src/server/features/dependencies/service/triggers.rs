//! Run triggers: the dependencies that people declare.

use serde::Deserialize;
use serde_json::json;

use crate::protocol::WorkspaceId;
use crate::server::authz::{Action, Principal, authorize, may};
use crate::server::base::{Context, Db, Failure, Result, Topic};
use crate::server::change::Change;
use crate::server::features::dependencies::queries;
use crate::server::features::dependencies::records::{Dependency, RunTrigger, RunTriggerId};
use crate::server::model::Workspace;

const MAX_TRIGGERS: usize = 100;

pub struct NamedTrigger {
    pub trigger: RunTrigger,
    pub workspace: Workspace,
    pub source: Workspace,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    /// The triggers that start the workspace's runs.
    Inbound,
    Outbound,
}

/// It takes an admin of the workspace who may read the source.
pub async fn create_trigger(
    context: &Context,
    principal: &Principal,
    workspace: &WorkspaceId,
    source: &WorkspaceId,
) -> Result<NamedTrigger> {
    let mut change =
        Change::begin_as(context, principal, Action::UpdateWorkspace, workspace).await?;
    queries::lock_dependencies(&mut change.db).await?;
    let source = change.db.workspace(source).await?;
    authorize(principal, Action::ReadWorkspace, &source)?;
    refuse_cycle(&mut change, principal, &source).await?;
    let mut all = queries::dependencies_of(&mut change.db, workspace).await?;
    let name = &change.workspace.name;
    if all.iter().any(|it| it.source == source.id && it.trigger.is_some()) {
        return Err(Failure::invalid(format!(
            "{name} already has a run trigger on {}",
            source.name
        )));
    }
    if all.iter().filter(|it| it.trigger.is_some()).count() >= MAX_TRIGGERS {
        return Err(Failure::invalid(format!(
            "{name} has {MAX_TRIGGERS} run triggers, which is the limit; remove one"
        )));
    }
    all.retain(|it| it.source == source.id);
    let new = Dependency::new(workspace.clone(), source.id.clone(), source.current_state.clone());
    let trigger = RunTrigger { id: RunTriggerId::random(), created_at: change.now };
    let dependency = Dependency { trigger: Some(trigger.clone()), ..all.pop().unwrap_or(new) };
    queries::save_dependency(&mut change.db, &dependency).await?;
    change
        .audit(principal, "run-trigger.create", &trigger.id, json!({"source": source.name}))
        .await?;
    Ok(NamedTrigger { trigger, workspace: change.commit().await?, source })
}

async fn refuse_cycle(
    change: &mut Change<'_>,
    principal: &Principal,
    source: &Workspace,
) -> Result<()> {
    let graph = queries::graph(&mut change.db).await?;
    let Some(chain) = graph.chain(&source.id, &change.workspace.id) else { return Ok(()) };
    let mut names = vec![change.workspace.name.clone()];
    for id in chain {
        let link = change.db.workspace(&id).await?;
        let is_shown = may(principal, Action::ReadWorkspace, &link);
        names.push(if is_shown { link.name } else { "(a workspace that you may not read)".into() });
    }
    Err(Failure::invalid(format!(
        "that would be a cycle, in which each depends on the next: {}; remove one of those \
         dependencies first",
        names.join(" → ")
    )))
}

/// A dependency that also comes from reading the source's state stays.
pub async fn delete_trigger(
    context: &Context,
    principal: &Principal,
    id: &RunTriggerId,
) -> Result<()> {
    let workspace = queries::with_trigger(&mut context.store.read(), id).await?.workspace;
    let mut change =
        Change::begin_as(context, principal, Action::UpdateWorkspace, &workspace).await?;
    queries::lock_dependencies(&mut change.db).await?;
    let dependency =
        Dependency { trigger: None, ..queries::with_trigger(&mut change.db, id).await? };
    queries::save_dependency(&mut change.db, &dependency).await?;
    let source = change.db.workspace(&dependency.source).await?.name;
    change.audit(principal, "run-trigger.delete", id, json!({"source": source})).await?;
    change.db.announce(Topic::Dependencies);
    change.commit().await.map(drop)
}

pub async fn get_trigger(context: &Context, id: &RunTriggerId) -> Result<NamedTrigger> {
    let mut db = context.store.read();
    let dependency = queries::with_trigger(&mut db, id).await?;
    named(&mut db, dependency).await?.ok_or_else(|| Failure::not_found("run trigger"))
}

/// Lists a workspace's triggers, oldest first. A trigger belongs to its dependent, so one is left
/// out if `principal` may not read that.
pub async fn list_triggers(
    context: &Context,
    principal: &Principal,
    workspace: &WorkspaceId,
    direction: Direction,
) -> Result<Vec<NamedTrigger>> {
    let mut db = context.store.read();
    let dependencies = match direction {
        Direction::Inbound => queries::dependencies_of(&mut db, workspace).await?,
        Direction::Outbound => queries::dependencies_on(&mut db, workspace).await?,
    };
    let mut triggers = Vec::new();
    for dependency in dependencies {
        triggers.extend(named(&mut db, dependency).await?);
    }
    triggers.retain(|it| may(principal, Action::ReadWorkspace, &it.workspace));
    triggers.sort_by_key(|it| it.trigger.created_at);
    Ok(triggers)
}

async fn named(db: &mut Db, dependency: Dependency) -> Result<Option<NamedTrigger>> {
    let Some(trigger) = dependency.trigger else { return Ok(None) };
    let workspace = db.workspace(&dependency.workspace).await?;
    Ok(Some(NamedTrigger { trigger, workspace, source: db.workspace(&dependency.source).await? }))
}
