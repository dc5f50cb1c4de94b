//! Listing workspaces, and the filters and orders of that list.

use std::collections::BTreeMap;

use axum::Extension;
use axum::extract::State;
use jiff::Timestamp;

use super::tags;
use crate::server::base::{Db, PROJECT_ID, Result};
use crate::server::features::workspaces::documents::workspace_resource;
use crate::server::http::jsonapi::{Document, Paging};
use crate::server::http::{Asker, Named, Need, Params, Route, Shared, order, parse_statuses};
use crate::server::model::{Access, Run, Workspace};

const RUN_STATUS: &str = "filter[current-run][status]";
const IN_PROJECT: &str = "filter[project][id]";
const PARAMETERS: &[&str] = &[
    RUN_STATUS,
    IN_PROJECT,
    "filter[tagged][N][key]",
    "filter[tagged][N][value]",
    "search[exclude-tags]",
    "search[name]",
    "search[tags]",
    "search[wildcard-name]",
    "sort",
];

#[derive(Clone, Copy)]
enum Order {
    Name,
    Creation,
    CurrentRun,
    LatestChange,
}

const ORDERS: [(&str, Order); 4] = [
    ("name", Order::Name),
    ("created-at", Order::Creation),
    ("current-run.created-at", Order::CurrentRun),
    ("latest-change-at", Order::LatestChange),
];

pub fn routes() -> Vec<Route> {
    let route = Route::get("/organizations/{org}/workspaces", Need::User, list);
    vec![route.taking(PARAMETERS).including("workspaces")]
}

async fn list(
    State(control): Shared,
    Extension(caller): Asker,
    Named(organization): Named<String>,
    Params(paging): Params<Paging>,
    Params(query): Params<BTreeMap<String, String>>,
) -> Result<Document> {
    let value = |name: &str| query.get(name).map(String::as_str);
    let (order, is_reversed) = order(value("sort").unwrap_or_default(), &ORDERS)?;
    let statuses = parse_statuses(RUN_STATUS, value(RUN_STATUS).unwrap_or_default())?;
    tags::check_query(&query)?;
    let (part, pattern) = (value("search[name]"), value("search[wildcard-name]"));
    let is_in_project = value(IN_PROJECT).is_none_or(|id| ["", PROJECT_ID].contains(&id));
    let mut db = control.store.read();
    let mut found = Vec::new();
    for workspace in db.search_workspaces(&organization, part, pattern).await? {
        if !is_in_project
            || !caller.may(Access::Read, &workspace.name)
            || !tags::satisfy(&workspace.settings, &query)
        {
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
    if is_reversed {
        found.reverse();
    }
    Ok(paging
        .document(paging.select(found), |(_, workspace)| workspace_resource(workspace, &caller)))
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
