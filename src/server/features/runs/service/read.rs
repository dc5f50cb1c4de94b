//! Reads and lists runs.

use tokio::sync::watch;

use crate::protocol::{RunId, WorkspaceId};
use crate::server::base::{Context, Listing, Page, Result, Topic};
use crate::server::features::runs::queries::{self, RunSearch};
use crate::server::model::{Run, TimelineEntry, Workspace};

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
    queries::runs_of(&mut context.store.read(), workspace, page).await
}

/// Lists the runs of `workspaces` that `search` finds, newest first.
pub async fn search_runs<'a>(
    context: &Context,
    workspaces: &'a [Workspace],
    search: &RunSearch,
    page: Page,
) -> Result<Listing<(Run, &'a Workspace)>> {
    queries::search_runs(&mut context.store.read(), workspaces, search, page).await
}

pub async fn workspace_named(
    context: &Context,
    organization: &str,
    name: &str,
) -> Result<Option<Workspace>> {
    context.store.read().workspace_in_any_case(organization, name).await
}

/// Wakes when the run's log grows, and when its timeline does.
pub fn watch_run(context: &Context, run: &RunId) -> [watch::Receiver<()>; 2] {
    [Topic::Log(run.clone()), Topic::Timeline(run.clone())]
        .map(|topic| context.store.notifier().subscribe(topic))
}
