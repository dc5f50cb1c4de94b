//! Finds the resources that `include` asks for. Each needs the same right as on its own route.

use crate::protocol::{Phase, RunId, WorkspaceId};
use crate::server::authz::{Action, Resource, authorize, note_disclosure};
use crate::server::base::{
    Actor, ConfigurationId, PoolId, ProjectId, Result, StateVersionId, TeamId,
};
use crate::server::features::configurations::documents::configuration_resource;
use crate::server::features::git::documents::ingress_resource;
use crate::server::features::git_hosts::documents::token_resource;
use crate::server::features::organizations::documents::organization_resource;
use crate::server::features::policies::documents::version_resource;
use crate::server::features::projects::documents::project_resource;
use crate::server::features::runs::documents::{phase_resource, run_resource};
use crate::server::features::runs::event_documents::comment_of;
use crate::server::features::states::documents::{downloadable, output_resources};
use crate::server::features::users::documents::{actor_resource, name_resource, user_resource};
use crate::server::features::variables::documents::{STANDARD_CATEGORIES, variable_resources};
use crate::server::features::variables::records::{VariableOwner, VariableSetId};
use crate::server::features::workspaces::documents::{
    effective_binding_resources, workspace_resource,
};
use crate::server::features::{
    configurations, dependencies, git_hosts, policies, pools, projects, runs, states, teams, users,
    variables,
};
use crate::server::http::bindings::effective_bindings;
use crate::server::http::{Finder, Related, organization_name, parse_id};
use crate::server::model::{Drawing, Lock, Workspace, run_of_policy_check};

/// Follows the relationship `name` from the resource of type `kind` with `id`, which the caller
/// has already been allowed to see.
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
        "oauth-clients" => {
            let connection =
                git_hosts::service::get_connection(finder.context, &parse_id(id)?).await?;
            Related::many([token_resource(&connection)])
        }
        "organizations" => related_project(finder, &ProjectId::default()).await,
        "runs" => of_run(finder, &parse_id(id)?, name).await,
        "run-triggers" => end_of_trigger(finder, id, name).await,
        "run-events" => of_event(finder, id, name).await,
        "policy-checks" => related_run(finder, Some(&run_of_policy_check(id)?)).await,
        "policy-sets" => of_policy_set(finder, id, name).await,
        "projects" => tags_of_project(finder, &parse_id(id)?).await,
        "teams" => members_of_team(finder, &parse_id(id)?).await,
        "state-versions" => of_state(finder, &parse_id(id)?, name).await,
        "varsets" => of_variable_set(finder, &parse_id(id)?, name).await,
        "agent-pools" => workspaces_of_pool(finder, &parse_id(id)?).await,
        "configuration-versions" => of_configuration(finder, &parse_id(id)?, name).await,
        _ => Ok(Related::NONE),
    }
}

async fn of_workspace(finder: &Finder<'_>, id: &WorkspaceId, name: &str) -> Result<Related> {
    let workspace = get_workspace(finder, id).await?;
    match name {
        "outputs" => {
            let state = workspace.current_state.as_ref();
            related_outputs(finder, &workspace, state, "workspace-outputs").await
        }
        "effective-tag-bindings" => {
            let project =
                projects::service::get_project(finder.context, &workspace.project).await?;
            Related::many(effective_binding_resources(&workspace, &project))
        }
        "organization" => Related::one(organization_resource(&organization_name())),
        "project" => related_project(finder, &workspace.project).await,
        "current-run" => related_run(finder, workspace.current_run()).await,
        "current-configuration-version" => {
            related_configuration(finder, workspace.current_configuration.as_ref()).await
        }
        "current-state-version" => current_state(finder, &workspace).await,
        "locked-by" => match &workspace.lock {
            None | Some(Lock::Arriving { .. }) => Ok(Related::NONE),
            Some(Lock::Person { holder, .. }) => related_user(holder),
            Some(Lock::Run { run } | Lock::Stranded { run, .. }) => {
                related_run(finder, Some(run)).await
            }
        },
        _ => Ok(Related::NONE),
    }
}

async fn current_state(finder: &Finder<'_>, workspace: &Workspace) -> Result<Related> {
    authorize(finder.principal, Action::ReadState, workspace)?;
    let Some(id) = &workspace.current_state else { return Ok(Related::NONE) };
    let version = states::service::get_version(finder.context, id).await?;
    note_disclosure(finder.context, finder.principal, "state-version.read", id, workspace).await;
    Related::one(downloadable(&version, finder.client))
}

async fn of_run(finder: &Finder<'_>, id: &RunId, name: &str) -> Result<Related> {
    let run = runs::service::get_run(finder.context, id).await?;
    match name {
        "plan" => Related::one(phase_resource(&run, Phase::Plan, finder.client)),
        "apply" => Related::one(phase_resource(&run, Phase::Apply, finder.client)),
        "created-by" => related_user(&run.created_by),
        "configuration-version" => related_configuration(finder, Some(&run.configuration)).await,
        "workspace" => {
            let workspace = get_workspace(finder, &run.workspace).await?;
            let mut resource = workspace_resource(&workspace, finder.principal);
            // From this attribute a CLI learns whether it is to draw this run's plan.
            if finder.client.cli.is_some() {
                resource.attributes.structured_run_output_enabled =
                    run.drawing() != Drawing::AsText;
            }
            Related::one(resource)
        }
        _ => Ok(Related::NONE),
    }
}

async fn end_of_trigger(finder: &Finder<'_>, id: &str, name: &str) -> Result<Related> {
    let trigger = dependencies::service::get_trigger(finder.context, &parse_id(id)?).await?;
    let end = if name == "workspace" { trigger.workspace } else { trigger.source };
    authorize(finder.principal, Action::ReadWorkspace, &end)?;
    Related::one(workspace_resource(&end, finder.principal))
}

async fn of_event(finder: &Finder<'_>, id: &str, name: &str) -> Result<Related> {
    let event = runs::service::get_event(finder.context, id).await?;
    if name == "comment" {
        return comment_of(event).map_or(Ok(Related::NONE), Related::one);
    }
    let Some(name) = event.by else { return Ok(Related::NONE) };
    match users::service::get_user(finder.context, &name).await {
        Ok(user) => Related::one(name_resource(&user)),
        // It was a team's token, the server, or a user who has been deleted.
        Err(failure) if failure.is_refusal() => Ok(Related::NONE),
        Err(failure) => Err(failure),
    }
}

async fn of_policy_set(finder: &Finder<'_>, id: &str, name: &str) -> Result<Related> {
    let (context, principal, id) = (finder.context, finder.principal, parse_id(id)?);
    if name.ends_with("-version") {
        let current = policies::service::get_set(context, &id).await?.current.map(|it| it.id);
        let mut versions = policies::service::list_versions(context, &id).await?.into_iter();
        let found =
            versions.find(|it| name == "newest-version" || current.as_ref() == Some(&it.id));
        return found.map_or(Ok(Related::NONE), |it| Related::one(version_resource(&it)));
    }
    let (mut projects, mut workspaces) = (Vec::new(), Vec::new());
    let places = policies::service::places_of(context, &id).await?;
    for (relation, id) in places.iter().filter(|(relation, _)| relation.name() == name) {
        if relation.is_to_project() {
            projects.push(project_resource(
                &projects::service::get_project(context, &parse_id(id)?).await?,
            ));
        } else {
            workspaces
                .push(workspace_resource(&get_workspace(finder, &parse_id(id)?).await?, principal));
        }
    }
    if projects.is_empty() { Related::many(workspaces) } else { Related::many(projects) }
}

async fn tags_of_project(finder: &Finder<'_>, id: &ProjectId) -> Result<Related> {
    let project = projects::service::get_project(finder.context, id).await?;
    Related::many(effective_bindings(project.id.as_str(), &project.tag_bindings))
}

async fn members_of_team(finder: &Finder<'_>, id: &TeamId) -> Result<Related> {
    let members = teams::service::members_of(finder.context, id).await?;
    Related::many(members.iter().map(|member| user_resource(&member.user)))
}

async fn of_state(finder: &Finder<'_>, id: &StateVersionId, name: &str) -> Result<Related> {
    let version = states::service::get_version(finder.context, id).await?;
    match name {
        "outputs" => {
            let workspace = get_workspace(finder, &version.workspace).await?;
            related_outputs(finder, &workspace, Some(id), "state-version-outputs").await
        }
        "run" => related_run(finder, version.run.as_ref()).await,
        "created-by" => related_user(&version.created_by),
        _ => Ok(Related::NONE),
    }
}

async fn of_variable_set(finder: &Finder<'_>, id: &VariableSetId, name: &str) -> Result<Related> {
    let Finder { context, principal, .. } = *finder;
    match authorize(principal, Action::ManageVariableSets, Resource::Site) {
        // A reader may ask for this with a workspace's sets.
        Err(_) if name == "projects" => return Ok(Related::NONE),
        allowed => allowed?,
    }
    if name == "vars" {
        let owner = VariableOwner::Set(id.clone());
        let found = variables::service::list_variables(context, &owner).await?;
        return Related::many(variable_resources(context, &found, &STANDARD_CATEGORIES, true)?);
    }
    if name == "projects" {
        let mut found = Vec::new();
        for id in variables::service::projects_of_set(context, id).await? {
            found.push(project_resource(&projects::service::get_project(context, &id).await?));
        }
        return Related::many(found);
    }
    let mut found = Vec::new();
    for id in variables::service::workspaces_of_set(context, id).await? {
        found.push(workspace_resource(&get_workspace(finder, &id).await?, principal));
    }
    Related::many(found)
}

async fn workspaces_of_pool(finder: &Finder<'_>, id: &PoolId) -> Result<Related> {
    let users = pools::service::readable_users(finder.context, finder.principal, id).await?;
    Related::many(users.iter().map(|workspace| workspace_resource(workspace, finder.principal)))
}

async fn of_configuration(
    finder: &Finder<'_>,
    id: &ConfigurationId,
    name: &str,
) -> Result<Related> {
    let configuration = configurations::service::get_configuration(finder.context, id).await?;
    match (name, configuration.revision) {
        ("run", _) => related_run(finder, configuration.first_run.as_ref()).await,
        (_, Some(revision)) => Related::one(ingress_resource(id, revision)),
        (_, None) => Ok(Related::NONE),
    }
}

async fn related_project(finder: &Finder<'_>, id: &ProjectId) -> Result<Related> {
    Related::one(project_resource(&projects::service::get_project(finder.context, id).await?))
}

fn related_user(actor: &Actor) -> Result<Related> {
    actor_resource(actor).map_or(Ok(Related::NONE), Related::one)
}

async fn related_run(finder: &Finder<'_>, id: Option<&RunId>) -> Result<Related> {
    let Some(id) = id else { return Ok(Related::NONE) };
    let run = runs::service::get_run(finder.context, id).await?;
    let workspace = get_workspace(finder, &run.workspace).await?;
    Related::one(run_resource(&run, &workspace, finder.principal, finder.client))
}

async fn related_configuration(
    finder: &Finder<'_>,
    id: Option<&ConfigurationId>,
) -> Result<Related> {
    let Some(id) = id else { return Ok(Related::NONE) };
    let configuration = configurations::service::get_configuration(finder.context, id).await?;
    Related::one(configuration_resource(&configuration))
}

/// The outputs of `version`, as resources of type `kind`.
async fn related_outputs(
    finder: &Finder<'_>,
    workspace: &Workspace,
    version: Option<&StateVersionId>,
    kind: &'static str,
) -> Result<Related> {
    states::service::note_read(finder.context, finder.principal, workspace).await;
    let Some(version) = version else { return Related::many::<()>([]) };
    let outputs =
        states::service::outputs_for(finder.context, finder.principal, workspace, version).await?;
    Related::verbatim(output_resources(version, outputs).map(|mut output| {
        output.kind = kind;
        output
    }))
}

async fn get_workspace(finder: &Finder<'_>, id: &WorkspaceId) -> Result<Workspace> {
    finder.context.store.read().workspace(id).await
}
