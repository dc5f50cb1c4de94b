//! The part of the graph that one person may see.

use std::collections::BTreeMap;

use crate::protocol::WorkspaceId;
use crate::server::authz::{Principal, read_scope};
use crate::server::base::{Context, Result};
use crate::server::features::dependencies::queries;
use crate::server::features::dependencies::records::Dependency;
use crate::server::model::{Run, Workspace};

pub struct Overview {
    /// Sorted by name. Both ends of each are in `workspaces`.
    pub dependencies: Vec<Dependency>,
    /// Each with its current run.
    pub workspaces: BTreeMap<WorkspaceId, (Workspace, Option<Run>)>,
}

impl Overview {
    pub fn name(&self, id: &WorkspaceId) -> &str {
        self.workspaces.get(id).map_or("", |(workspace, _)| &workspace.name)
    }

    /// Why a plan that the dependency calls for has not started.
    pub fn delay<'a>(&self, dependency: &'a Dependency) -> Option<&'a str> {
        let delay = dependency.delay.as_ref()?;
        Some(if self.workspaces.contains_key(&delay.about) {
            &delay.reason
        } else {
            "it waits for a workspace that you may not read"
        })
    }
}

pub async fn overview(context: &Context, principal: &Principal) -> Result<Overview> {
    let (mut db, scope) = (context.store.read(), read_scope(principal));
    let mut dependencies = queries::dependencies_within(&mut db, &scope).await?;
    let found = queries::workspaces_within(&mut db, &scope).await?;
    let workspaces = BTreeMap::from_iter(found.into_iter().map(|it| (it.0.id.clone(), it)));
    let name = |id: &WorkspaceId| workspaces.get(id).map(|(workspace, _)| workspace.name.clone());
    dependencies.retain(|it| name(&it.workspace).is_some() && name(&it.source).is_some());
    dependencies.sort_by_cached_key(|it| (name(&it.workspace), name(&it.source)));
    Ok(Overview { dependencies, workspaces })
}
