//! Run triggers and dependencies, as the API shows them.

use jiff::Timestamp;
use serde::Serialize;

use super::records::Dependency;
use super::service::{NamedTrigger, Overview};
use crate::server::http::jsonapi::Resource;

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct TriggerAttributes {
    workspace_name: String,
    sourceable_name: String,
    created_at: Timestamp,
}

pub fn trigger_resource(named: &NamedTrigger) -> Resource<TriggerAttributes> {
    let NamedTrigger { trigger, workspace, source } = named;
    let attributes = TriggerAttributes {
        workspace_name: workspace.name.clone(),
        sourceable_name: source.name.clone(),
        created_at: trigger.created_at,
    };
    Resource::new("run-triggers", &trigger.id, attributes)
        .link("workspace", "workspaces", &workspace.id)
        .link("sourceable", "workspaces", &source.id)
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct DependencyAttributes {
    workspace_name: String,
    source_name: String,
    has_run_trigger: bool,
    reads_state: bool,
    plan_waits_because: Option<String>,
}

pub fn dependency_resource(
    overview: &Overview,
    dependency: &Dependency,
) -> Resource<DependencyAttributes> {
    let Dependency { workspace, source, trigger, .. } = dependency;
    let attributes = DependencyAttributes {
        workspace_name: overview.name(workspace).to_owned(),
        source_name: overview.name(source).to_owned(),
        has_run_trigger: trigger.is_some(),
        reads_state: dependency.reads_state,
        plan_waits_because: overview.delay(dependency).map(str::to_owned),
    };
    Resource::new("dependencies", format!("{workspace}-on-{source}"), attributes)
        .link("workspace", "workspaces", workspace)
        .link("source", "workspaces", source)
        .link_optional("run-trigger", "run-triggers", trigger.as_ref().map(|it| &it.id))
}
