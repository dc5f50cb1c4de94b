//! Listing workspaces, and the filters and orders of that list.

use std::collections::BTreeMap;

use crate::server::authz::Principal;
use crate::server::base::{Context, ProjectId, Result};
use crate::server::features::workspaces::documents::workspace_resource;
use crate::server::features::workspaces::search::{Order, WorkspaceSearch};
use crate::server::features::workspaces::service;
use crate::server::http::jsonapi::{Document, Paging};
use crate::server::http::{
    Need, Params, Route, bad_query, items, order, parse_statuses, tag_filters,
};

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
    let search = search_of(&query)?;
    let found = service::list_workspaces(&context, &principal, &search, paging.page()).await?;
    Ok(paging.document(found, |workspace| workspace_resource(workspace, &principal)))
}

fn search_of(query: &BTreeMap<String, String>) -> Result<WorkspaceSearch> {
    let value = |name: &str| query.get(name).map_or("", String::as_str);
    let (order, is_reversed) = order(value("sort"), &ORDERS)?;
    let project = Some(value(IN_PROJECT)).filter(|id| !id.is_empty()).map(str::parse::<ProjectId>);
    let mut search = WorkspaceSearch {
        name_part: query.get("search[name]").cloned(),
        name_pattern: query.get("search[wildcard-name]").cloned(),
        tags: items(value("search[tags]")).map(str::to_owned).collect(),
        excluded_tags: items(value("search[exclude-tags]")).map(str::to_owned).collect(),
        run_statuses: parse_statuses(RUN_STATUS, value(RUN_STATUS))?,
        project: project
            .transpose()
            .map_err(|error| bad_query(format!("`{IN_PROJECT}`: {error}")))?,
        order,
        is_reversed,
        ..WorkspaceSearch::default()
    };
    for (key, value) in tag_filters(query)? {
        match value {
            None => search.tags.insert(key.to_owned()),
            Some(value) => search.bindings.insert((key.to_owned(), value.to_owned())),
        };
    }
    Ok(search)
}
