//! Listing runs, and the filters of such a list.

use std::ops::Range;

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use crate::server::authz::{Action, Principal};
use crate::server::base::{Context, Result};
use crate::server::features::pools;
use crate::server::features::runs::documents::run_resource;
use crate::server::features::runs::search::{RunSearch, StatusGroup};
use crate::server::features::runs::service;
use crate::server::http::jsonapi::{Document, Paging};
use crate::server::http::{Client, Need, Params, Route, Target, bad_query, items, parse_statuses};
use crate::server::model::{Operation, Workspace};

const FILTERS: &[&str] = &[
    "filter[agent_pool_names]",
    "filter[operation]",
    "filter[status]",
    "filter[status_group]",
    "filter[timeframe]",
    "filter[workspace_names]",
    "search[basic]",
    "search[user]",
];

pub fn routes() -> Vec<Route> {
    let of_organization = |is_open| {
        move |context, principal, client, paging, filter| {
            let search = RunSearch { is_open, ..RunSearch::default() };
            list(context, principal, client, search, paging, filter)
        }
    };
    let of_workspace = |context, principal, client, workspace: Workspace, paging, filter| {
        let search = RunSearch { workspace: Some(workspace.id), ..RunSearch::default() };
        list(context, principal, client, search, paging, filter)
    };
    let routes = [
        Route::get(
            "/workspaces/{workspace}/runs",
            Need::On(Action::ReadWorkspace, Target::WORKSPACE),
            of_workspace,
        ),
        Route::get("/organizations/{org}/runs", Need::User, of_organization(false)),
        Route::get("/organizations/{org}/runs/queue", Need::User, of_organization(true)),
    ];
    routes.map(|route| route.taking(FILTERS).including("runs")).into()
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Filter {
    /// An empty list of names selects nothing. Any other filter is unset if it is empty.
    #[serde(rename = "filter[agent_pool_names]")]
    pools: Option<String>,
    #[serde(rename = "filter[workspace_names]")]
    workspaces: Option<String>,
    #[serde(rename = "filter[operation]")]
    operations: String,
    #[serde(rename = "filter[status]")]
    statuses: String,
    #[serde(rename = "filter[status_group]")]
    groups: String,
    #[serde(rename = "filter[timeframe]")]
    timeframe: String,
    #[serde(rename = "search[basic]")]
    text: String,
    #[serde(rename = "search[user]")]
    user: String,
}

const OPERATIONS: [(&str, Operation); 6] = [
    ("plan_only", Operation::PlanOnly),
    ("save_plan", Operation::SavePlan),
    ("destroy", Operation::Destroy),
    ("refresh_only", Operation::RefreshOnly),
    ("empty_apply", Operation::EmptyApply),
    ("plan_and_apply", Operation::PlanAndApply),
];
const GROUPS: [(&str, StatusGroup); 3] = [
    ("final", StatusGroup::Final),
    ("non_final", StatusGroup::NonFinal),
    ("discardable", StatusGroup::Discardable),
];

fn chosen<T: Copy>(parameter: &str, list: &str, known: &[(&str, T)]) -> Result<Vec<T>> {
    let find = |item| {
        known.iter().find(|(name, _)| *name == item).map(|(_, value)| *value).ok_or_else(|| {
            let names: Vec<_> = known.iter().map(|(name, _)| *name).collect();
            bad_query(format!("`{parameter}` cannot have `{item}`; it takes {}", names.join(", ")))
        })
    };
    items(list).map(find).collect()
}

/// A year of the calendar, in UTC, or `year` for the last 365 days.
fn period(timeframe: &str) -> Result<Option<Range<Timestamp>>> {
    let start_of = |year: u32| format!("{year:04}-01-01T00:00:00Z").parse().ok();
    let calendar = || {
        let year: u32 = timeframe.parse().ok()?;
        Some(start_of(year)?..start_of(year + 1)?)
    };
    match timeframe {
        "" => Ok(None),
        "year" => Ok(Some(Timestamp::now() - SignedDuration::from_hours(365 * 24)..Timestamp::MAX)),
        _ => calendar().map(Some).ok_or_else(|| {
            bad_query(
                "`filter[timeframe]` is one year, such as 2026, or `year` for the last 365 days",
            )
        }),
    }
}

impl Filter {
    /// Adds the query's filters to `of_route`, which holds those that the route implies.
    async fn narrow(self, context: &Context, of_route: RunSearch) -> Result<RunSearch> {
        let mut search = RunSearch {
            created: period(&self.timeframe)?,
            groups: chosen("filter[status_group]", &self.groups, &GROUPS)?,
            operations: chosen("filter[operation]", &self.operations, &OPERATIONS)?,
            statuses: parse_statuses("filter[status]", &self.statuses)?,
            workspace_names: self.workspaces.map(|it| items(&it).map(str::to_owned).collect()),
            creator_part: self.user,
            text_part: self.text,
            ..of_route
        };
        if let Some(names) = self.pools {
            let mut pools = pools::service::list_pools(context).await?;
            pools.retain(|pool| items(&names).any(|name| name == pool.name));
            search.pools = Some(pools.into_iter().map(|pool| pool.id).collect());
        }
        Ok(search)
    }
}

async fn list(
    context: Context,
    principal: Principal,
    client: Client,
    of_route: RunSearch,
    Params(paging): Params<Paging>,
    Params(filter): Params<Filter>,
) -> Result<Document> {
    let search = filter.narrow(&context, of_route).await?;
    let runs = service::list_runs(&context, &principal, &search, paging.page()).await?;
    Ok(paging.document(runs, |(run, workspace)| run_resource(run, workspace, &principal, &client)))
}
