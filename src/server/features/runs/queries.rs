//! Counts, lists and searches runs.

use std::collections::BTreeSet;

use jiff::Timestamp;
use sqlx::query;
use strum::VariantArray;

use super::search::{RunSearch, StatusGroup};
use crate::protocol::WorkspaceId;
use crate::server::base::{Db, Filter, Listing, Page, Result, like_part};
use crate::server::model::{Operation, Run, Scope, Status, Workspace};

/// Lists runs newest first. `named` holds the ids that `search.workspace_names` stand for.
pub async fn search_runs(
    db: &mut Db,
    scope: &Scope,
    named: Option<&[WorkspaceId]>,
    search: &RunSearch,
    page: Page,
) -> Result<Listing<Run>> {
    let mut filter = Filter::default();
    scope.restrict(&mut filter, "workspace_id");
    if let Some(id) = &search.workspace {
        filter.and_in("workspace_id", [id]);
    }
    if let Some(ids) = named {
        filter.and_in("workspace_id", ids);
    }
    if let Some(pools) = &search.pools {
        let pools = filter.texts(pools);
        filter
            .and(format!("workspace_id IN (SELECT id FROM workspaces WHERE pool_id IN ({pools}))"));
    }
    filter_by_status(&mut filter, search);
    filter_by_request(&mut filter, search);
    let order = if search.workspace.is_some() {
        "position DESC, id DESC"
    } else {
        "created_at DESC, position DESC, id DESC"
    };
    db.filtered_page("runs", &filter, order, page).await
}

fn filter_by_status(filter: &mut Filter, search: &RunSearch) {
    if search.is_open {
        filter.and("is_final = 0");
    }
    if let Some(statuses) = &search.statuses {
        filter.and_in("status", statuses.iter().map(|status| status.as_str()));
    }
    if !search.groups.is_empty() {
        let conditions = search.groups.iter().map(|group| group_condition(filter, *group));
        let conditions = Vec::from_iter(conditions);
        filter.and(conditions.join(" OR "));
    }
}

fn group_condition(filter: &mut Filter, group: StatusGroup) -> String {
    match group {
        StatusGroup::Final => "is_final = 1".to_owned(),
        StatusGroup::NonFinal => "is_final = 0".to_owned(),
        StatusGroup::Discardable => {
            let statuses = Status::VARIANTS.iter().filter(|status| status.is_discardable());
            format!("status IN ({})", filter.texts(statuses.map(|status| status.as_str())))
        }
    }
}

/// Filters by what was asked for, when and by whom.
fn filter_by_request(filter: &mut Filter, search: &RunSearch) {
    if !search.operations.is_empty() {
        let bits = filter.number(Operation::bits(search.operations.iter().copied()));
        filter.and(format!("(operations & {bits}) <> 0"));
    }
    if let Some(period) = &search.created {
        let [start, end] = [period.start, period.end].map(|it| filter.number(it.as_millisecond()));
        filter.and(format!("created_at >= {start} AND created_at < {end}"));
    }
    if !search.creator_part.is_empty() {
        let pattern = filter.text(like_part(&search.creator_part));
        filter.and(format!("lower_creator LIKE {pattern} ESCAPE '!'"));
    }
    if !search.text_part.is_empty() {
        let pattern = filter.text(like_part(&search.text_part));
        let conditions = ["LOWER(id)", "lower_message", "lower_creator"]
            .map(|column| format!("{column} LIKE {pattern} ESCAPE '!'"));
        filter.and(conditions.join(" OR "));
    }
}

/// Reads the workspaces in `scope` that have one of `names` in any case.
pub async fn workspaces_named(
    db: &mut Db,
    scope: &Scope,
    names: &[String],
) -> Result<Vec<Workspace>> {
    let mut filter = Filter::default();
    scope.restrict(&mut filter, "id");
    filter.and_in("LOWER(name)", names.iter().map(|name| name.to_ascii_lowercase()));
    db.workspaces_where(&filter).await
}

pub async fn workspaces_of(db: &mut Db, runs: &[Run]) -> Result<Vec<Workspace>> {
    let mut filter = Filter::default();
    filter.and_in("id", BTreeSet::from_iter(runs.iter().map(|run| &run.workspace)));
    db.workspaces_where(&filter).await
}

pub async fn count_queueing_runs(db: &mut Db, workspace: &WorkspaceId) -> Result<usize> {
    let count = query("SELECT COUNT(*) FROM runs WHERE workspace_id = $1 AND queues = 1");
    Ok(db.number(count.bind(workspace.as_str())).await?.unwrap_or(0) as usize)
}

pub async fn unconfirmed_runs_due(db: &mut Db, now: Timestamp) -> Result<Vec<Run>> {
    db.all(query("SELECT body FROM runs WHERE deadline <= $1").bind(now.as_millisecond())).await
}

pub async fn next_run_deadline(db: &mut Db) -> Result<Option<Timestamp>> {
    let select = query("SELECT MIN(deadline) FROM runs WHERE deadline IS NOT NULL");
    Ok(db.number(select).await?.and_then(|time| Timestamp::from_millisecond(time).ok()))
}
