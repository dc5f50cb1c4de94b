//! Reads and lists runs.

use tokio::sync::watch;

use crate::protocol::{RunId, WorkspaceId};
use crate::server::authz::{Principal, read_scope};
use crate::server::base::{Context, Db, Listing, ORGANIZATION, Page, Result, Topic};
use crate::server::features::runs::queries;
use crate::server::features::runs::search::RunSearch;
use crate::server::model::{Run, Scope, TimelineEntry, Workspace};

pub async fn get_run(context: &Context, id: &RunId) -> Result<Run> {
    context.store.read().run(id).await
}

pub async fn timeline(context: &Context, run: &RunId) -> Result<Vec<TimelineEntry>> {
    context.store.read().timeline(run).await
}

/// Lists a workspace's runs, newest first.
pub async fn runs_of(
    context: &Context,
    workspace: &WorkspaceId,
    page: Page,
) -> Result<Listing<Run>> {
    let search = RunSearch { workspace: Some(workspace.clone()), ..RunSearch::default() };
    queries::search_runs(&mut context.store.read(), &Scope::all(), None, &search, page).await
}

/// Lists the runs that `search` finds and `principal` may read, newest first.
pub async fn list_runs(
    context: &Context,
    principal: &Principal,
    search: &RunSearch,
    page: Page,
) -> Result<Listing<(Run, Workspace)>> {
    let (mut db, scope) = (context.store.read(), read_scope(principal));
    let named = match &search.workspace_names {
        Some(names) => Some(workspace_ids(&mut db, &scope, names).await?),
        None => None,
    };
    let Listing { items, total } =
        queries::search_runs(&mut db, &scope, named.as_deref(), search, page).await?;
    let workspaces = queries::workspaces_of(&mut db, &items).await?;
    let with_workspace = |run: Run| {
        let workspace = workspaces.iter().find(|workspace| workspace.id == run.workspace)?;
        Some((run, workspace.clone()))
    };
    Ok(Listing { items: items.into_iter().filter_map(with_workspace).collect(), total })
}

/// Resolves only names that are in `scope`, so that an ambiguous name tells of no other workspace.
async fn workspace_ids(db: &mut Db, scope: &Scope, names: &[String]) -> Result<Vec<WorkspaceId>> {
    let readable = queries::workspaces_named(db, scope, names).await?;
    let mut ids = Vec::new();
    for name in names {
        if readable.iter().any(|workspace| workspace.name.eq_ignore_ascii_case(name)) {
            ids.extend(db.workspace_in_any_case(ORGANIZATION, name).await?.map(|found| found.id));
        }
    }
    Ok(ids)
}

/// Wakes when the run's log grows, and when its timeline does.
pub fn watch_run(context: &Context, run: &RunId) -> [watch::Receiver<()>; 2] {
    [Topic::Log(run.clone()), Topic::Timeline(run.clone())]
        .map(|topic| context.store.notifier().subscribe(topic))
}
