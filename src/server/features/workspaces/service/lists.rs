//! Lists workspaces.

use jiff::Timestamp;

use crate::server::authz::{Action, Principal, may};
use crate::server::base::{Context, Db, ORGANIZATION, Result};
use crate::server::features::workspaces::queries;
use crate::server::model::{Run, Status, Workspace};

#[derive(Clone, Copy)]
pub enum Order {
    Name,
    Creation,
    CurrentRun,
    LatestChange,
}

async fn current_run(db: &mut Db, workspace: &Workspace) -> Result<Option<Run>> {
    let Some(id) = workspace.current_run() else { return Ok(None) };
    db.run(id).await.map(Some)
}

/// What orders the workspace before its name does.
async fn time(db: &mut Db, workspace: &Workspace, order: Order) -> Result<Option<Timestamp>> {
    Ok(match (order, &workspace.current_state) {
        (Order::Name, _) => None,
        (Order::CurrentRun, _) => current_run(db, workspace).await?.map(|run| run.created_at),
        (Order::LatestChange, Some(state)) => Some(db.state_version(state).await?.created_at),
        (Order::LatestChange, None) | (Order::Creation, _) => Some(workspace.created_at),
    })
}

pub async fn search_workspaces(
    context: &Context,
    principal: &Principal,
    part: Option<&str>,
    pattern: Option<&str>,
    is_wanted: impl Fn(&Workspace) -> bool,
    statuses: Option<Vec<Status>>,
    order: Order,
) -> Result<Vec<Workspace>> {
    let (mut db, mut found) = (context.store.read(), Vec::new());
    for workspace in queries::search_workspaces(&mut db, ORGANIZATION, part, pattern).await? {
        if !may(principal, Action::ReadWorkspace, &workspace) || !is_wanted(&workspace) {
            continue;
        }
        if let Some(statuses) = &statuses {
            let run = current_run(&mut db, &workspace).await?;
            if !run.is_some_and(|run| statuses.contains(&run.life.status)) {
                continue;
            }
        }
        found.push((time(&mut db, &workspace, order).await?, workspace));
    }
    found.sort_by(|a, b| (a.0, &a.1.name).cmp(&(b.0, &b.1.name)));
    Ok(found.into_iter().map(|(_, workspace)| workspace).collect())
}

/// Lists the workspaces whose runs may read this one's state, by name.
pub async fn state_consumers(context: &Context, workspace: &Workspace) -> Result<Vec<Workspace>> {
    let mut consumers = context.store.read().workspaces(&workspace.organization).await?;
    consumers.retain(|found| workspace.settings.state_consumers.contains(&found.id));
    consumers.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(consumers)
}

pub async fn get_current_run(context: &Context, workspace: &Workspace) -> Result<Option<Run>> {
    current_run(&mut context.store.read(), workspace).await
}
