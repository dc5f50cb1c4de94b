//! Counts, lists and searches runs.

use std::collections::HashMap;
use std::ops::Range;

use jiff::Timestamp;
use sqlx::{AssertSqlSafe, query};

use crate::protocol::WorkspaceId;
use crate::server::base::{Db, Listing, Page, Result};
use crate::server::model::{Run, Workspace};

const SCAN_ROWS: usize = 500;

type Test = Box<dyn Fn(&Run) -> bool + Send + Sync>;

#[derive(Default)]
pub struct RunSearch {
    pub is_final: Option<bool>,
    pub created: Option<Range<Timestamp>>,
    /// For what has no column. With one of these, every run that the columns admit is read.
    pub tests: Vec<Test>,
}

/// Newest first.
pub async fn search_runs<'a>(
    db: &mut Db,
    workspaces: &'a [Workspace],
    search: &RunSearch,
    page: Page,
) -> Result<Listing<(Run, &'a Workspace)>> {
    let Listing { items, total } = match (workspaces, search) {
        ([only], RunSearch { is_final: None, created: None, tests }) if tests.is_empty() => {
            runs_of(db, &only.id, page).await?
        }
        _ if search.tests.is_empty() => {
            let rows = rows(workspaces, search);
            let [count, items] = [
                format!("SELECT COUNT(*) FROM {rows}"),
                format!("SELECT body FROM {rows} {NEWEST_FIRST} LIMIT $1 OFFSET $2"),
            ]
            .map(|sql| query(AssertSqlSafe(sql)));
            db.listing(count, items, page).await?
        }
        _ => scan_runs(db, &rows(workspaces, search), &search.tests, page).await?,
    };
    let by_id: HashMap<_, _> = workspaces.iter().map(|found| (&found.id, found)).collect();
    let with_workspace = |run: Run| by_id.get(&run.workspace).copied().map(|found| (run, found));
    Ok(Listing { items: items.into_iter().filter_map(with_workspace).collect(), total })
}

/// Counts all that pass, and keeps only the page.
async fn scan_runs(db: &mut Db, rows: &str, tests: &[Test], page: Page) -> Result<Listing<Run>> {
    let first = i64::from(page.size) * (i64::from(page.number) - 1);
    let wanted = first..first + i64::from(page.size);
    let mut listing = Listing { items: Vec::new(), total: 0 };
    let (mut time, mut position, mut id) = (i64::MAX, i64::MAX, String::new());
    loop {
        let select = query(AssertSqlSafe(format!(
            "SELECT body FROM {rows} AND (created_at, position, id) < ($1, $2, $3)
             {NEWEST_FIRST} LIMIT {SCAN_ROWS}"
        )));
        let runs: Vec<Run> = db.all(select.bind(time).bind(position).bind(id)).await?;
        let last = runs.get(SCAN_ROWS - 1);
        let next = last.map(|it| (it.created_at.as_millisecond(), it.position, it.id.to_string()));
        for run in runs.into_iter().filter(|run| tests.iter().all(|test| test(run))) {
            listing.items.extend(wanted.contains(&listing.total).then_some(run));
            listing.total += 1;
        }
        let Some(next) = next else { return Ok(listing) };
        (time, position, id) = next;
    }
}

/// Newest first.
pub async fn runs_of(db: &mut Db, workspace: &WorkspaceId, page: Page) -> Result<Listing<Run>> {
    let [count, items] = [
        "SELECT COUNT(*) FROM runs WHERE workspace_id = $1",
        "SELECT body FROM runs WHERE workspace_id = $1 ORDER BY position DESC LIMIT $2 OFFSET $3",
    ]
    .map(|sql| query(sql).bind(workspace.as_str()));
    db.listing(count, items, page).await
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

const NEWEST_FIRST: &str = "ORDER BY created_at DESC, position DESC, id DESC";

fn rows(workspaces: &[Workspace], search: &RunSearch) -> String {
    // An id holds no quote, and there may be more of them than a query can have parameters.
    let ids: String = workspaces.iter().map(|found| format!(",'{}'", found.id)).collect();
    let [low, high] = [false, true].map(|bound| i64::from(search.is_final.unwrap_or(bound)));
    let period = search.created.as_ref().map(|Range { start, end }| {
        let (start, end) = (start.as_millisecond(), end.as_millisecond());
        format!("AND created_at >= {start} AND created_at < {end}")
    });
    let period = period.unwrap_or_default();
    format!("runs WHERE is_final BETWEEN {low} AND {high} AND workspace_id IN (''{ids}) {period}")
}
