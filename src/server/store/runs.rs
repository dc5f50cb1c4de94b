//! Runs and their variables.

use std::collections::HashMap;

use jiff::Timestamp;
use sqlx::{AssertSqlSafe, query};

use super::batch::{Value, Write};
use super::db::to_body;
use super::{Db, Listing, Page, Run, RunVariable, Workspace};
use crate::protocol::{RunId, WorkspaceId};
use crate::server::failure::{Failure, Result};

impl Db {
    pub async fn run(&mut self, id: &RunId) -> Result<Run> {
        if let Some(run) = self.held.run(id) {
            return Ok(run.clone());
        }
        let select = query("SELECT body FROM runs WHERE id = $1").bind(id.as_str());
        let run =
            self.all_in("runs", select).await?.pop().ok_or_else(|| Failure::not_found("run"))?;
        self.held.note_run(&run);
        Ok(run)
    }

    pub async fn save_run(&mut self, run: &Run) -> Result<()> {
        let body = to_body(run)?;
        let sql = match self.held.run(&run.id).map(to_body).transpose()? {
            Some(stored) if stored == body => return Ok(()),
            Some(_) => {
                "UPDATE runs SET is_final = $5, queues = $6, deadline = $7, idle_since = $8, body = $9
                 WHERE id = $1"
            }
            None => {
                "INSERT INTO runs
                     (id, workspace_id, position, created_at, is_final, queues, deadline, idle_since, body)
                 VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)
                 ON CONFLICT (id) DO UPDATE SET is_final = $5, queues = $6, deadline = $7,
                     idle_since = $8, body = $9"
            }
        };
        self.held.note_run(run);
        let is_final = run.life.status.is_final();
        let values = vec![
            run.id.as_str().into(),
            run.workspace.as_str().into(),
            run.position.into(),
            run.created_at.as_millisecond().into(),
            i64::from(is_final).into(),
            i64::from(run.life.queues()).into(),
            Value::Number(run.progress.confirm_by.map(Timestamp::as_millisecond)),
            Value::Number(is_final.then(|| Timestamp::now().as_millisecond())),
            body.into(),
        ];
        self.write_soon(Write { table: "runs", row: Some(run.id.to_string()), sql, values }).await
    }

    /// The first `limit` runs that wait for the workspace.
    pub async fn queueing_runs(
        &mut self,
        workspace: &WorkspaceId,
        limit: usize,
    ) -> Result<Vec<Run>> {
        let select = query(
            "SELECT body FROM runs WHERE workspace_id = $1 AND queues = 1 ORDER BY position LIMIT $2",
        );
        let runs = self.all_in("runs", select.bind(workspace.as_str()).bind(limit as i64)).await?;
        runs.iter().for_each(|run| self.held.note_run(run));
        Ok(runs)
    }

    pub async fn count_queueing_runs(&mut self, workspace: &WorkspaceId) -> Result<usize> {
        let count = query("SELECT COUNT(*) FROM runs WHERE workspace_id = $1 AND queues = 1");
        Ok(self.number(count.bind(workspace.as_str())).await?.unwrap_or(0) as usize)
    }

    /// Newest first.
    pub async fn runs_of(&mut self, workspace: &WorkspaceId, page: Page) -> Result<Listing<Run>> {
        let [count, items] = [
            "SELECT COUNT(*) FROM runs WHERE workspace_id = $1",
            "SELECT body FROM runs WHERE workspace_id = $1 ORDER BY position DESC LIMIT $2 OFFSET $3",
        ]
        .map(|sql| query(sql).bind(workspace.as_str()));
        self.listing(count, items, page).await
    }

    /// Newest first; `is_final` keeps only the runs that have ended, or only those that have not.
    pub async fn runs_in<'a>(
        &mut self,
        workspaces: &'a [Workspace],
        is_final: Option<bool>,
        page: Page,
    ) -> Result<Listing<(Run, &'a Workspace)>> {
        let by_id: HashMap<_, _> = workspaces.iter().map(|found| (&found.id, found)).collect();
        // An id holds no quote, and there may be more of them than a query can have parameters.
        let ids: String = workspaces.iter().map(|found| format!(",'{}'", found.id)).collect();
        let rows = format!("runs WHERE is_final BETWEEN $1 AND $2 AND workspace_id IN (''{ids})");
        let [low, high] = [false, true].map(|bound| i64::from(is_final.unwrap_or(bound)));
        let [count, items] = [
            format!("SELECT COUNT(*) FROM {rows}"),
            format!("SELECT body FROM {rows} ORDER BY created_at DESC, id LIMIT $3 OFFSET $4"),
        ]
        .map(|sql| query(AssertSqlSafe(sql)).bind(low).bind(high));
        let Listing { items, total } = self.listing::<Run>(count, items, page).await?;
        let with_workspace =
            |run: Run| by_id.get(&run.workspace).copied().map(|found| (run, found));
        Ok(Listing { items: items.into_iter().filter_map(with_workspace).collect(), total })
    }

    pub async fn unconfirmed_runs_due(&mut self, now: Timestamp) -> Result<Vec<Run>> {
        self.all(query("SELECT body FROM runs WHERE deadline <= $1").bind(now.as_millisecond()))
            .await
    }

    pub async fn next_run_deadline(&mut self) -> Result<Option<Timestamp>> {
        let select = query("SELECT MIN(deadline) FROM runs WHERE deadline IS NOT NULL");
        Ok(self.number(select).await?.and_then(|time| Timestamp::from_millisecond(time).ok()))
    }

    pub async fn add_variables(&mut self, run: &RunId, variables: &[RunVariable]) -> Result<()> {
        let insert = query("INSERT INTO run_variables (run_id, body) VALUES ($1, $2)");
        let sealed = self.seal(run.as_str(), &to_body(&variables)?.into());
        self.execute(insert.bind(run.as_str()).bind(to_body(&sealed)?)).await
    }

    pub async fn variables(&mut self, run: &RunId) -> Result<Vec<RunVariable>> {
        let select = query("SELECT body FROM run_variables WHERE run_id = $1").bind(run.as_str());
        let Some(sealed) = self.all_in("run_variables", select).await?.pop() else {
            return Ok(Vec::new());
        };
        serde_json::from_str(self.unseal(run.as_str(), &sealed)?.expose()).map_err(Failure::storage)
    }

    pub async fn delete_variables(&mut self, run: &RunId) -> Result<()> {
        let (sql, row) = ("DELETE FROM run_variables WHERE run_id = $1", Some(run.to_string()));
        self.write_soon(Write {
            table: "run_variables",
            row,
            sql,
            values: vec![run.as_str().into()],
        })
        .await
    }
}
