//! The resources at the other end of a relationship. Each takes the right that its own route needs.

use serde_json::value::to_raw_value;
use serde_json::{Value, json};

use crate::protocol::{Phase, RunId, WorkspaceId};
use crate::server::authz::{Action, Resource, authorize, note_disclosure, readable_workspaces};
use crate::server::base::{
    Actor, ConfigurationId, Failure, ORGANIZATION, PoolId, Result, StateVersionId,
};
use crate::server::features::configurations::api::configuration_resource;
use crate::server::features::organizations::api::{organization_resource, project_resource};
use crate::server::features::runs::documents::{phase_resource, run_resource};
use crate::server::features::states::api::{downloadable, output_resources};
use crate::server::features::variables;
use crate::server::features::variables::records::{VariableOwner, VariableSetId};
use crate::server::features::workspaces::api::binding_resources;
use crate::server::features::workspaces::documents::workspace_resource;
use crate::server::http::{Finder, Related, parse_id};
use crate::server::model::{Drawing, Lock, Workspace};

fn user(actor: &Actor) -> Option<Value> {
    let id = actor.user.as_ref()?;
    Some(json!({"type": "users", "id": id, "attributes": {"username": actor.name}}))
}

/// The caller has been shown the resource of type `kind` with `id`.
pub async fn find_related(
    finder: &Finder<'_>,
    kind: &str,
    id: &str,
    name: &str,
) -> Result<Related> {
    // A job that may read a state may read its outputs, and nothing around it.
    if name != "outputs" {
        finder.principal.person()?;
    }
    match kind {
        "workspaces" => of_workspace(finder, &parse_id(id)?, name).await,
        "organizations" => Ok(Related::One(Some(project_resource()))),
        "runs" => of_run(finder, &parse_id(id)?, name).await.map(Related::One),
        "state-versions" => of_state(finder, &parse_id(id)?, name).await,
        "varsets" => of_variable_set(finder, &parse_id(id)?, name).await.map(Related::Many),
        "agent-pools" => workspaces_of_pool(finder, &parse_id(id)?).await.map(Related::Many),
        "configuration-versions" => {
            let configuration = finder.context.store.read().configuration(&parse_id(id)?).await?;
            related_run(finder, configuration.first_run.as_ref()).await.map(Related::One)
        }
        _ => Ok(Related::One(None)),
    }
}

async fn of_workspace(finder: &Finder<'_>, id: &WorkspaceId, name: &str) -> Result<Related> {
    let workspace = finder.context.store.read().workspace(id).await?;
    let state = workspace.current_state.as_ref();
    Ok(Related::One(match name {
        "outputs" => return related_outputs(finder, &workspace, state, "workspace-outputs").await,
        "effective-tag-bindings" => {
            // Two workspaces may bind one key to different values.
            let own = |mut binding: Value| {
                binding["type"] = name.into();
                binding["id"] = format!("{id}-{}", binding["id"].as_str().unwrap_or("")).into();
                binding
            };
            return Ok(Related::Many(binding_resources(&workspace).map(own).collect()));
        }
        "organization" => Some(organization_resource(&workspace.organization)),
        "project" => Some(project_resource()),
        "current-run" => related_run(finder, workspace.current_run()).await?,
        "current-configuration-version" => {
            related_configuration(finder, workspace.current_configuration.as_ref()).await?
        }
        "current-state-version" => {
            authorize(finder.principal, Action::ReadStateHistory, &workspace)?;
            let Some(id) = state else { return Ok(Related::One(None)) };
            let version = finder.context.store.read().state_version(id).await?;
            note_disclosure(finder.context, finder.principal, "state-version.read", id, &workspace)
                .await;
            Some(downloadable(&version, finder.client))
        }
        "locked-by" => match &workspace.lock {
            None => None,
            Some(Lock::Person { holder, .. }) => user(holder),
            Some(Lock::Run { run } | Lock::Stranded { run, .. }) => {
                related_run(finder, Some(run)).await?
            }
        },
        _ => None,
    }))
}

async fn of_run(finder: &Finder<'_>, id: &RunId, name: &str) -> Result<Option<Value>> {
    let run = finder.context.store.read().run(id).await?;
    Ok(match name {
        "plan" => Some(phase_resource(&run, Phase::Plan, finder.client)),
        "apply" => Some(phase_resource(&run, Phase::Apply, finder.client)),
        "created-by" => user(&run.created_by),
        "configuration-version" => related_configuration(finder, Some(&run.configuration)).await?,
        "workspace" => {
            let workspace = finder.context.store.read().workspace(&run.workspace).await?;
            let mut resource = workspace_resource(&workspace, finder.principal);
            // Here a CLI learns whether it is to draw this run's plan.
            if finder.client.cli.is_some() {
                resource["attributes"]["structured-run-output-enabled"] =
                    (run.drawing() != Drawing::AsText).into();
            }
            Some(resource)
        }
        _ => None,
    })
}

async fn of_state(finder: &Finder<'_>, id: &StateVersionId, name: &str) -> Result<Related> {
    let version = finder.context.store.read().state_version(id).await?;
    match name {
        "outputs" => {
            let workspace = finder.context.store.read().workspace(&version.workspace).await?;
            related_outputs(finder, &workspace, Some(id), "state-version-outputs").await
        }
        "run" => related_run(finder, version.run.as_ref()).await.map(Related::One),
        "created-by" => Ok(Related::One(user(&version.created_by))),
        _ => Ok(Related::One(None)),
    }
}

async fn of_variable_set(
    finder: &Finder<'_>,
    id: &VariableSetId,
    name: &str,
) -> Result<Vec<Value>> {
    authorize(finder.principal, Action::ManageVariableSets, Resource::Site)?;
    if name == "vars" {
        let found =
            variables::service::list_variables(finder.context, &VariableOwner::Set(id.clone()))
                .await?;
        return variables::VariableFilter::default().resources(finder.context, &found, true);
    }
    let mut found = Vec::new();
    for id in variables::service::workspaces_of_set(finder.context, id).await? {
        found.push(workspace_resource(
            &finder.context.store.read().workspace(&id).await?,
            finder.principal,
        ));
    }
    Ok(found)
}

async fn workspaces_of_pool(finder: &Finder<'_>, id: &PoolId) -> Result<Vec<Value>> {
    let all = readable_workspaces(finder.context, finder.principal, ORGANIZATION).await?;
    let users = all.iter().filter(|workspace| workspace.settings.execution.pool_id() == *id);
    Ok(users.map(|workspace| workspace_resource(workspace, finder.principal)).collect())
}

async fn related_run(finder: &Finder<'_>, id: Option<&RunId>) -> Result<Option<Value>> {
    let Some(id) = id else { return Ok(None) };
    let mut db = finder.context.store.read();
    let run = db.run(id).await?;
    let workspace = db.workspace(&run.workspace).await?;
    Ok(Some(run_resource(&run, &workspace, finder.principal, finder.client)))
}

async fn related_configuration(
    finder: &Finder<'_>,
    id: Option<&ConfigurationId>,
) -> Result<Option<Value>> {
    let Some(id) = id else { return Ok(None) };
    Ok(Some(configuration_resource(&finder.context.store.read().configuration(id).await?)))
}

async fn related_outputs(
    finder: &Finder<'_>,
    workspace: &Workspace,
    of: Option<&StateVersionId>,
    kind: &'static str,
) -> Result<Related> {
    let Some(version) = of else { return Ok(Related::Raw(Vec::new())) };
    let mut found = output_resources(finder.context, finder.principal, workspace, version).await?;
    let mut raw = Vec::new();
    for output in &mut found {
        output.kind = kind;
        raw.push((
            (kind.to_owned(), output.id.clone()),
            to_raw_value(output).map_err(Failure::storage)?,
        ));
    }
    Ok(Related::Raw(raw))
}
