//! Runs and their variables.

use jiff::Timestamp;
use sqlx::query;

use super::batch::{Value, Write};
use super::db::{from_body, to_body};
use super::lookups::Table;
use super::{Db, Listing, Page, Run, RunSearch, RunVariable, Workspace};
use crate::protocol::{RunId, WorkspaceId};
use crate::server::failure::{Failure, Result};

impl Db {
    pub async fn run(&mut self, id: &RunId) -> Result<Run> {
        if let Some(run) = self.held.run(id) {
            return Ok(run.clone());
        }
        let run =
            self.find(Table::RUNS, id.as_str()).await?.ok_or_else(|| Failure::not_found("run"))?;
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
        let deadline = run.progress.confirm_by.into_iter().chain(run.progress.give_way_at).min();
        let values = vec![
            run.id.as_str().into(),
            run.workspace.as_str().into(),
            run.position.into(),
            run.created_at.as_millisecond().into(),
            i64::from(is_final).into(),
            i64::from(run.life.queues()).into(),
            Value::Number(deadline.map(Timestamp::as_millisecond)),
            Value::Number(is_final.then(|| Timestamp::now().as_millisecond())),
            body.into(),
        ];
        self.write_soon(Write { table: "runs", row: Some(run.id.to_string()), sql, values }).await
    }

    /// The first `limit` runs that wait for the workspace that this transaction has locked.
    pub async fn queueing_runs(&mut self, limit: usize) -> Result<Vec<Run>> {
        debug_assert!(self.held.has_workspace(), "no workspace is locked");
        // One or two of them have often just left the queue.
        let wanted = limit + 2;
        while let Some((workspace, position)) = self.held.unread_queue(limit) {
            let select = query(
                "SELECT body FROM runs WHERE workspace_id = $1 AND queues = 1 AND position > $2
                 ORDER BY position LIMIT $3",
            );
            let select = select.bind(workspace.as_str()).bind(position).bind(wanted as i64);
            let runs: Vec<_> = self
                .rows_ahead_of_batch(select)
                .await?
                .iter()
                .map(from_body)
                .collect::<Result<_>>()?;
            let is_all = runs.len() < wanted;
            self.held.note_queue(runs, is_all);
        }
        Ok(self.held.queue().into_iter().take(limit).cloned().collect())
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
        self.search_runs(workspaces, &RunSearch { is_final, ..RunSearch::default() }, page).await
    }

    pub async fn unconfirmed_runs_due(&mut self, now: Timestamp) -> Result<Vec<Run>> {
        self.all(query("SELECT body FROM runs WHERE deadline <= $1").bind(now.as_millisecond()))
            .await
    }

    pub async fn unconfirmed_runs_of(&mut self, workspace: &WorkspaceId) -> Result<Vec<Run>> {
        let select = query(
            "SELECT body FROM runs WHERE workspace_id = $1 AND is_final = 0 AND deadline IS NOT NULL",
        );
        self.all(select.bind(workspace.as_str())).await
    }

    pub async fn next_run_deadline(&mut self) -> Result<Option<Timestamp>> {
        let select = query("SELECT MIN(deadline) FROM runs WHERE deadline IS NOT NULL");
        Ok(self.number(select).await?.and_then(|time| Timestamp::from_millisecond(time).ok()))
    }

    pub async fn add_variables(&mut self, run: &RunId, variables: &[RunVariable]) -> Result<()> {
        let sql = "INSERT INTO run_variables (run_id, body) VALUES ($1, $2)";
        let sealed = self.seal(run.as_str(), &to_body(&variables)?.into());
        let values = vec![run.as_str().into(), to_body(&sealed)?.into()];
        self.write_soon(Write { table: "run_variables", row: None, sql, values }).await
    }

    pub async fn variables(&mut self, run: &RunId) -> Result<Vec<RunVariable>> {
        let Some(sealed) = self.find(Table::RUN_VARIABLES, run.as_str()).await? else {
            return Ok(Vec::new());
        };
        serde_json::from_str(self.unseal(run.as_str(), &sealed)?.expose()).map_err(Failure::storage)
    }

    pub async fn delete_variables(&mut self, run: &RunId) -> Result<()> {
        self.send_writes_to("run_variables").await?;
        let (sql, values) =
            ("DELETE FROM run_variables WHERE run_id = $1", vec![run.as_str().into()]);
        self.write_soon(Write { table: "run_variables", row: None, sql, values }).await
    }
}
