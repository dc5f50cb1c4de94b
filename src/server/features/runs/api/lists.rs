//! Listing runs, and the filters of such a list.

use std::ops::Range;

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use crate::server::authz::{Action, Principal, readable_workspaces};
use crate::server::base::{Context, Result};
use crate::server::features::pools;
use crate::server::features::runs::actions::RunAction;
use crate::server::features::runs::documents::run_resource;
use crate::server::features::runs::queries::RunSearch;
use crate::server::features::runs::service;
use crate::server::http::jsonapi::{Document, Paging};
use crate::server::http::{
    Client, Named, Need, Params, Route, Target, bad_query, items, parse_statuses,
};
use crate::server::model::{Mode, Run, Workspace};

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
    let of_organization = |is_queue| {
        move |context: Context,
              principal: Principal,
              client,
              Named(organization): Named<String>,
              paging,
              filter| async move {
            let workspaces = readable_workspaces(&context, &principal, &organization).await?;
            list(context, principal, client, workspaces, is_queue, paging, filter).await
        }
    };
    let of_workspace = |context, principal, client, workspace: Workspace, paging, filter| {
        list(context, principal, client, vec![workspace], false, paging, filter)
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

type Test = fn(&Run) -> bool;

const OPERATIONS: [(&str, Test); 6] = [
    ("plan_only", |run| run.life.mode == Mode::Speculative),
    ("save_plan", |run| run.life.mode == Mode::Saved),
    ("destroy", |run| run.options.destroy),
    ("refresh_only", |run| run.options.refresh_only),
    ("empty_apply", |run| run.allow_empty_apply),
    ("plan_and_apply", |run| {
        matches!(run.life.mode, Mode::Interactive | Mode::AutoApply)
            && !(run.options.destroy || run.options.refresh_only || run.allow_empty_apply)
    }),
];
const GROUPS: [(&str, Test); 3] = [
    ("final", |run| run.life.status.is_final()),
    ("non_final", |run| !run.life.status.is_final()),
    ("discardable", |run| RunAction::Discard.suits(run)),
];

fn chosen(parameter: &str, list: &str, known: &[(&str, Test)]) -> Result<Vec<Test>> {
    let find = |item| {
        known.iter().find(|(name, _)| *name == item).map(|(_, test)| *test).ok_or_else(|| {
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
    async fn narrow(&self, context: &Context, workspaces: &mut Vec<Workspace>) -> Result<()> {
        if let Some(names) = &self.workspaces {
            let organization = workspaces.first().map(|first| first.organization.clone());
            let mut named = Vec::new();
            for name in items(names) {
                let is_like = |it: &Workspace| it.name.eq_ignore_ascii_case(name);
                if let Some(organization) = &organization
                    && workspaces.iter().any(is_like)
                {
                    named.extend(service::workspace_named(context, organization, name).await?);
                }
            }
            workspaces.retain(|each| named.iter().any(|named| named.id == each.id));
        }
        if let Some(names) = &self.pools {
            let mut pools = pools::service::list_pools(context).await?;
            pools.retain(|pool| items(names).any(|name| name == pool.name));
            workspaces.retain(|each| {
                pools.iter().any(|pool| pool.id == each.settings.execution.pool_id())
            });
        }
        Ok(())
    }

    fn search(&self, is_queue: bool) -> Result<RunSearch> {
        let mut search = RunSearch { created: period(&self.timeframe)?, ..RunSearch::default() };
        let groups = chosen("filter[status_group]", &self.groups, &GROUPS)?;
        let operations = chosen("filter[operation]", &self.operations, &OPERATIONS)?;
        let column_answers = !is_queue && matches!(&*self.groups, "final" | "non_final");
        if is_queue || column_answers {
            search.is_final = Some(column_answers && self.groups == "final");
        }
        for tests in [if column_answers { Vec::new() } else { groups }, operations] {
            if !tests.is_empty() {
                search.tests.push(Box::new(move |run| tests.iter().any(|test| test(run))));
            }
        }
        if let Some(statuses) = parse_statuses("filter[status]", &self.statuses)? {
            if !statuses.iter().any(|status| status.is_final()) {
                search.is_final.get_or_insert(false);
            }
            search.tests.push(Box::new(move |run| statuses.contains(&run.life.status)));
        }
        let (user, text) = (self.user.to_lowercase(), self.text.to_lowercase());
        if !(user.is_empty() && text.is_empty()) {
            search.tests.push(Box::new(move |run| {
                let [id, message, creator] =
                    [run.id.as_str(), &run.message, &run.created_by.name].map(str::to_lowercase);
                creator.contains(&user)
                    && [id, message, creator].iter().any(|it| it.contains(&text))
            }));
        }
        Ok(search)
    }
}

async fn list(
    context: Context,
    principal: Principal,
    client: Client,
    mut workspaces: Vec<Workspace>,
    is_queue: bool,
    Params(paging): Params<Paging>,
    Params(filter): Params<Filter>,
) -> Result<Document> {
    let search = filter.search(is_queue)?;
    filter.narrow(&context, &mut workspaces).await?;
    let runs = service::search_runs(&context, &workspaces, &search, paging.page()).await?;
    Ok(paging.document(runs, |(run, workspace)| run_resource(run, workspace, &principal, &client)))
}
