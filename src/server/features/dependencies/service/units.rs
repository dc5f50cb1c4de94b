//! The workspaces that the `dependency` blocks of a Terragrunt unit may stand for.

use std::path::Path;

use crate::protocol::Unit;
use crate::server::base::{Db, Result};
use crate::server::features::dependencies::queries;
use crate::server::model::Workspace;

/// The workspace's sources, and for any other directory those that follow the same branch.
pub async fn units_for(db: &mut Db, workspace: &Workspace) -> Result<Vec<Unit>> {
    let mut found = Vec::new();
    for dependency in queries::dependencies_of(db, &workspace.id).await? {
        found.push(db.workspace(&dependency.source).await?);
    }
    if let Some(own) = &workspace.settings.git.repository {
        let directory =
            |it: &Workspace| Path::new(".").join(&it.settings.execution.working_directory);
        // A source in another repository may have a directory of the same name.
        found.retain(|source| {
            source.settings.git.repository.as_ref().is_none_or(|it| it.id() == own.id())
        });
        let taken = Vec::from_iter(found.iter().map(directory));
        let mut others = db.workspaces_of_repository(&own.id()).await?;
        others.retain(|other| {
            let is_on_branch =
                other.settings.git.repository.as_ref().is_some_and(|it| it.branch == own.branch);
            is_on_branch && !taken.contains(&directory(other))
        });
        found.extend(others);
    }
    let unit = |Workspace { id, name, settings, .. }| Unit {
        directory: settings.execution.working_directory,
        id,
        name,
    };
    Ok(found.into_iter().map(unit).collect())
}
