//! Listing workspaces, and the filters and orders of that list.

use std::collections::BTreeMap;

use super::tags;
use crate::server::authz::Principal;
use crate::server::base::{Context, PROJECT_ID, Result};
use crate::server::features::workspaces::documents::workspace_resource;
use crate::server::features::workspaces::service::{self, Order};
use crate::server::http::jsonapi::{Document, Paging};
use crate::server::http::{Need, Params, Route, order, parse_statuses};
use crate::server::model::Workspace;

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
    context: Context,
    principal: Principal,

    Params(paging): Params<Paging>,
    Params(query): Params<BTreeMap<String, String>>,
) -> Result<Document> {
    let value = |name: &str| query.get(name).map(String::as_str);
    let (order, is_reversed) = order(value("sort").unwrap_or_default(), &ORDERS)?;
    let statuses = parse_statuses(RUN_STATUS, value(RUN_STATUS).unwrap_or_default())?;
    tags::check_query(&query)?;
    let (part, pattern) = (value("search[name]"), value("search[wildcard-name]"));
    let is_in_project = value(IN_PROJECT).is_none_or(|id| ["", PROJECT_ID].contains(&id));
    let is_wanted =
        |workspace: &Workspace| is_in_project && tags::satisfy(&workspace.settings, &query);
    let mut found =
        service::search_workspaces(&context, &principal, part, pattern, is_wanted, statuses, order)
            .await?;
    if is_reversed {
        found.reverse();
    }
    Ok(paging.document(paging.select(found), |workspace| workspace_resource(workspace, &principal)))
}
