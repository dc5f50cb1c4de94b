//! Finding workspaces by their names, and runs by what they are.

use std::collections::HashMap;
use std::ops::Range;

use jiff::Timestamp;
use sqlx::{AssertSqlSafe, query};

use super::{Db, Listing, Page, Run, Workspace};
use crate::server::failure::{Failure, Result};

const SCAN_ROWS: usize = 500;

impl Page {
    pub(crate) const ALL: Self = Self { number: 1, size: u32::MAX };
}

type Test = Box<dyn Fn(&Run) -> bool + Send + Sync>;

#[derive(Default)]
pub(crate) struct RunSearch {
    pub is_final: Option<bool>,
    pub created: Option<Range<Timestamp>>,
    /// For what has no column. With one of these, every run that the columns admit is read.
    pub tests: Vec<Test>,
}

/// For `LIKE … ESCAPE '!'`, to match `text` itself in lower case.
pub(super) fn literal(text: &str) -> String {
    text.to_lowercase().replace('!', "!!").replace('%', "!%").replace('_', "!_")
}

impl Db {
    /// Those whose name holds `part` and fits `pattern`, in which `*` is any text, in any case.
    pub(crate) async fn search_workspaces(
        &mut self,
        organization: &str,
        part: Option<&str>,
        pattern: Option<&str>,
    ) -> Result<Vec<Workspace>> {
        let select = query(
            "SELECT body FROM workspaces WHERE organization = $1
             AND LOWER(name) LIKE $2 ESCAPE '!' AND LOWER(name) LIKE $3 ESCAPE '!'",
        );
        let part = format!("%{}%", literal(part.unwrap_or_default()));
        let pattern = literal(pattern.unwrap_or("*")).replace('*', "%");
        self.all(select.bind(organization).bind(part).bind(pattern)).await
    }

    /// More than one only if they were made when names were still told apart by their case.
    pub(crate) async fn workspaces_in_any_case(
        &mut self,
        organization: &str,
        name: &str,
    ) -> Result<Vec<Workspace>> {
        let select =
            query("SELECT body FROM workspaces WHERE organization = $1 AND LOWER(name) = $2");
        self.all(select.bind(organization).bind(name.to_ascii_lowercase())).await
    }

    /// The one of exactly this name, or else the only one whose name differs in case.
    pub(crate) async fn workspace_in_any_case(
        &mut self,
        organization: &str,
        name: &str,
    ) -> Result<Option<Workspace>> {
        match self.workspace_named(organization, name).await {
            Err(failure) if failure.status == axum::http::StatusCode::NOT_FOUND => {}
            found => return found.map(Some),
        }
        let mut found = self.workspaces_in_any_case(organization, name).await?;
        if found.len() > 1 {
            return Err(Failure::invalid(format!(
                "several workspaces are named {name} but for the case of letters; write the name \
                 exactly as `outrider workspace list` has it"
            )));
        }
        Ok(found.pop())
    }

    /// Newest first.
    pub(crate) async fn search_runs<'a>(
        &mut self,
        workspaces: &'a [Workspace],
        search: &RunSearch,
        page: Page,
    ) -> Result<Listing<(Run, &'a Workspace)>> {
        let Listing { items, total } = match (workspaces, search) {
            ([only], RunSearch { is_final: None, created: None, tests }) if tests.is_empty() => {
                self.runs_of(&only.id, page).await?
            }
            _ if search.tests.is_empty() => {
                let rows = rows(workspaces, search);
                let [count, items] = [
                    format!("SELECT COUNT(*) FROM {rows}"),
                    format!("SELECT body FROM {rows} {NEWEST_FIRST} LIMIT $1 OFFSET $2"),
                ]
                .map(|sql| query(AssertSqlSafe(sql)));
                self.listing(count, items, page).await?
            }
            _ => self.scan_runs(&rows(workspaces, search), &search.tests, page).await?,
        };
        let by_id: HashMap<_, _> = workspaces.iter().map(|found| (&found.id, found)).collect();
        let with_workspace =
            |run: Run| by_id.get(&run.workspace).copied().map(|found| (run, found));
        Ok(Listing { items: items.into_iter().filter_map(with_workspace).collect(), total })
    }

    /// Counts all that pass, and keeps only the page.
    async fn scan_runs(&mut self, rows: &str, tests: &[Test], page: Page) -> Result<Listing<Run>> {
        let first = i64::from(page.size) * (i64::from(page.number) - 1);
        let wanted = first..first + i64::from(page.size);
        let mut listing = Listing { items: Vec::new(), total: 0 };
        let (mut time, mut position, mut id) = (i64::MAX, i64::MAX, String::new());
        loop {
            let select = query(AssertSqlSafe(format!(
                "SELECT body FROM {rows} AND (created_at, position, id) < ($1, $2, $3)
                 {NEWEST_FIRST} LIMIT {SCAN_ROWS}"
            )));
            let runs: Vec<Run> = self.all(select.bind(time).bind(position).bind(id)).await?;
            let last = runs.get(SCAN_ROWS - 1);
            let next =
                last.map(|it| (it.created_at.as_millisecond(), it.position, it.id.to_string()));
            for run in runs.into_iter().filter(|run| tests.iter().all(|test| test(run))) {
                listing.items.extend(wanted.contains(&listing.total).then_some(run));
                listing.total += 1;
            }
            let Some(next) = next else { return Ok(listing) };
            (time, position, id) = next;
        }
    }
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
