//! The resources at the other end of a relationship. Each takes the right that its own route needs.

use serde_json::{Value, json};

use crate::protocol::{Phase, RunId, WorkspaceId};
use crate::server::authz::Caller;
use crate::server::base::{
    Actor, ConfigurationId, Control, ORGANIZATION, PoolId, Result, StateVersionId,
};
use crate::server::features::configurations::api::configuration_resource;
use crate::server::features::organizations::api::{organization_resource, project_resource};
use crate::server::features::runs::documents::{phase_resource, run_resource};
use crate::server::features::states::api::{OutputResource, downloadable, output_resources};
use crate::server::features::variables;
use crate::server::features::variables::records::{VariableOwner, VariableSetId};
use crate::server::features::workspaces::api::binding_resources;
use crate::server::features::workspaces::documents::workspace_resource;
use crate::server::http::{Client, parse_id};
use crate::server::model::{Access, Drawing, Lock, Workspace};

pub enum Related {
    One(Option<Value>),
    Many(Vec<Value>),
    Outputs(Vec<OutputResource>),
}

pub struct Finder<'a> {
    pub control: &'a Control,
    pub caller: &'a Caller,
    pub client: &'a Client,
}

fn user(actor: &Actor) -> Option<Value> {
    let id = actor.user.as_ref()?;
    Some(json!({"type": "users", "id": id, "attributes": {"username": actor.name}}))
}

impl Finder<'_> {
    /// The caller has been shown the resource of type `kind` with `id`.
    pub async fn find(&self, kind: &str, id: &str, name: &str) -> Result<Related> {
        // A job that may read a state may read its outputs, and nothing around it.
        if name != "outputs" {
            self.caller.person()?;
        }
        match kind {
            "workspaces" => self.of_workspace(&parse_id(id)?, name).await,
            "organizations" => Ok(Related::One(Some(project_resource()))),
            "runs" => self.of_run(&parse_id(id)?, name).await.map(Related::One),
            "state-versions" => self.of_state(&parse_id(id)?, name).await,
            "varsets" => self.of_variable_set(&parse_id(id)?, name).await.map(Related::Many),
            "agent-pools" => self.workspaces_of_pool(&parse_id(id)?).await.map(Related::Many),
            "configuration-versions" => {
                let configuration = self.control.store.read().configuration(&parse_id(id)?).await?;
                self.run(configuration.first_run.as_ref()).await.map(Related::One)
            }
            _ => Ok(Related::One(None)),
        }
    }

    async fn of_workspace(&self, id: &WorkspaceId, name: &str) -> Result<Related> {
        let workspace = self.control.store.read().workspace(id).await?;
        let state = workspace.current_state.as_ref();
        Ok(Related::One(match name {
            "outputs" => return self.outputs(&workspace, state, "workspace-outputs").await,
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
            "current-run" => self.run(workspace.current_run()).await?,
            "current-configuration-version" => {
                self.configuration(workspace.current_configuration.as_ref()).await?
            }
            "current-state-version" => {
                self.caller.require(Access::Plan, &workspace.name)?;
                let Some(id) = state else { return Ok(Related::One(None)) };
                let version = self.control.store.read().state_version(id).await?;
                self.control
                    .note_disclosure(self.caller, "state-version.read", id, &workspace)
                    .await;
                Some(downloadable(&version, self.client))
            }
            "locked-by" => match &workspace.lock {
                None => None,
                Some(Lock::Person { holder, .. }) => user(holder),
                Some(Lock::Run { run } | Lock::Stranded { run, .. }) => self.run(Some(run)).await?,
            },
            _ => None,
        }))
    }

    async fn of_run(&self, id: &RunId, name: &str) -> Result<Option<Value>> {
        let run = self.control.store.read().run(id).await?;
        Ok(match name {
            "plan" => Some(phase_resource(&run, Phase::Plan, self.client)),
            "apply" => Some(phase_resource(&run, Phase::Apply, self.client)),
            "created-by" => user(&run.created_by),
            "configuration-version" => self.configuration(Some(&run.configuration)).await?,
            "workspace" => {
                let workspace = self.control.store.read().workspace(&run.workspace).await?;
                let mut resource = workspace_resource(&workspace, self.caller);
                // Here a CLI learns whether it is to draw this run's plan.
                if self.client.cli.is_some() {
                    resource["attributes"]["structured-run-output-enabled"] =
                        (run.drawing() != Drawing::AsText).into();
                }
                Some(resource)
            }
            _ => None,
        })
    }

    async fn of_state(&self, id: &StateVersionId, name: &str) -> Result<Related> {
        let version = self.control.store.read().state_version(id).await?;
        match name {
            "outputs" => {
                let workspace = self.control.store.read().workspace(&version.workspace).await?;
                self.outputs(&workspace, Some(id), "state-version-outputs").await
            }
            "run" => self.run(version.run.as_ref()).await.map(Related::One),
            "created-by" => Ok(Related::One(user(&version.created_by))),
            _ => Ok(Related::One(None)),
        }
    }

    async fn of_variable_set(&self, id: &VariableSetId, name: &str) -> Result<Vec<Value>> {
        self.caller.require_operator()?;
        let mut db = self.control.store.read();
        if name == "vars" {
            let found = db.variables_of(&VariableOwner::Set(id.clone())).await?;
            return variables::VariableFilter::default().resources(self.control, &found, true);
        }
        let mut found = Vec::new();
        for id in db.attached_workspaces(id).await? {
            found.push(workspace_resource(&db.workspace(&id).await?, self.caller));
        }
        Ok(found)
    }

    async fn workspaces_of_pool(&self, id: &PoolId) -> Result<Vec<Value>> {
        let all = self.control.readable_workspaces(self.caller, ORGANIZATION).await?;
        let users = all.iter().filter(|workspace| workspace.settings.execution.pool_id() == *id);
        Ok(users.map(|workspace| workspace_resource(workspace, self.caller)).collect())
    }

    async fn run(&self, id: Option<&RunId>) -> Result<Option<Value>> {
        let Some(id) = id else { return Ok(None) };
        let mut db = self.control.store.read();
        let run = db.run(id).await?;
        let workspace = db.workspace(&run.workspace).await?;
        Ok(Some(run_resource(&run, &workspace, self.caller, self.client)))
    }

    async fn configuration(&self, id: Option<&ConfigurationId>) -> Result<Option<Value>> {
        let Some(id) = id else { return Ok(None) };
        Ok(Some(configuration_resource(&self.control.store.read().configuration(id).await?)))
    }

    async fn outputs(
        &self,
        workspace: &Workspace,
        of: Option<&StateVersionId>,
        kind: &'static str,
    ) -> Result<Related> {
        let Some(version) = of else { return Ok(Related::Outputs(Vec::new())) };
        let mut found = output_resources(self.control, self.caller, workspace, version).await?;
        found.iter_mut().for_each(|output| output.kind = kind);
        Ok(Related::Outputs(found))
    }
}
