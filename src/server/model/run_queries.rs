//! Reads and saves runs, and the variables that each was queued with.

use jiff::Timestamp;
use sqlx::query;
use strum::VariantArray;

use super::run::{Operation, Run, RunVariable};
use crate::protocol::{RunId, WorkspaceId};
use crate::server::base::{Db, Failure, Result, searchable, to_body};

impl Db {
    pub async fn run(&mut self, id: &RunId) -> Result<Run> {
        let select = query("SELECT body FROM runs WHERE id = $1").bind(id.as_str());
        self.first(select).await?.ok_or_else(|| Failure::not_found("run"))
    }

    pub async fn save_run(&mut self, run: &Run) -> Result<()> {
        let is_final = run.life.status.is_final();
        let deadline = run.progress.confirm_by.into_iter().chain(run.progress.give_way_at).min();
        let upsert = query(
            "INSERT INTO runs
                 (id, workspace_id, position, created_at, is_final, queues, deadline, idle_since, body,
                  indexed_final, status, operations, lower_message, lower_creator)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $5, $10, $11, $12, $13)
             ON CONFLICT (id) DO UPDATE
             SET is_final = $5, queues = $6, deadline = $7, idle_since = $8, body = $9,
                 indexed_final = $5, status = $10, operations = $11, lower_message = $12,
                 lower_creator = $13",
        )
        .bind(run.id.as_str())
        .bind(run.workspace.as_str())
        .bind(run.position)
        .bind(run.created_at.as_millisecond())
        .bind(i64::from(is_final))
        .bind(i64::from(run.life.queues()))
        .bind(deadline.map(Timestamp::as_millisecond))
        .bind(is_final.then(|| Timestamp::now().as_millisecond()))
        .bind(to_body(run)?)
        .bind(run.life.status.as_str())
        .bind(operations(run))
        .bind(searchable(&run.message))
        .bind(searchable(&run.created_by.name));
        self.execute(upsert).await
    }

    /// Sets the columns that lists filter by, unless the run has changed since `body` was read.
    pub async fn index_run(&mut self, run: &Run, body: &str) -> Result<()> {
        let update = query(
            "UPDATE runs SET indexed_final = $3, status = $4, operations = $5, lower_message = $6,
                 lower_creator = $7
             WHERE id = $1 AND body = $2",
        )
        .bind(run.id.as_str())
        .bind(body)
        .bind(i64::from(run.life.status.is_final()))
        .bind(run.life.status.as_str())
        .bind(operations(run))
        .bind(searchable(&run.message))
        .bind(searchable(&run.created_by.name));
        self.execute(update).await
    }

    /// The first `limit` runs that wait for the workspace, in the order of their turns.
    pub async fn queueing_runs(
        &mut self,
        workspace: &WorkspaceId,
        limit: usize,
    ) -> Result<Vec<Run>> {
        let select = query(
            "SELECT body FROM runs WHERE workspace_id = $1 AND queues = 1 ORDER BY position LIMIT $2",
        );
        self.all(select.bind(workspace.as_str()).bind(limit as i64)).await
    }

    /// The workspace's plans that wait for their confirmation, or for their gate to open.
    pub async fn unconfirmed_runs_of(&mut self, workspace: &WorkspaceId) -> Result<Vec<Run>> {
        let select = query(
            "SELECT body FROM runs WHERE workspace_id = $1 AND is_final = 0 AND deadline IS NOT NULL",
        );
        self.all(select.bind(workspace.as_str())).await
    }

    pub async fn add_variables(&mut self, run: &RunId, variables: &[RunVariable]) -> Result<()> {
        let insert = query("INSERT INTO run_variables (run_id, body) VALUES ($1, $2)");
        let sealed = self.seal(run.as_str(), &to_body(&variables)?.into());
        self.execute(insert.bind(run.as_str()).bind(to_body(&sealed)?)).await
    }

    pub async fn variables(&mut self, run: &RunId) -> Result<Vec<RunVariable>> {
        let select = query("SELECT body FROM run_variables WHERE run_id = $1").bind(run.as_str());
        let Some(sealed) = self.first(select).await? else { return Ok(Vec::new()) };
        serde_json::from_str(self.unseal(run.as_str(), &sealed)?.expose()).map_err(Failure::storage)
    }

    pub async fn delete_variables(&mut self, run: &RunId) -> Result<()> {
        self.execute(query("DELETE FROM run_variables WHERE run_id = $1").bind(run.as_str())).await
    }

    /// Reads the workspace's runs that have not ended, newest first.
    pub async fn open_runs_of(&mut self, workspace: &WorkspaceId) -> Result<Vec<Run>> {
        let select = query(
            "SELECT body FROM runs WHERE is_final = 0 AND workspace_id = $1 ORDER BY position DESC",
        );
        self.all(select.bind(workspace.as_str())).await
    }
}

fn operations(run: &Run) -> i64 {
    Operation::bits(Operation::VARIANTS.iter().copied().filter(|kind| kind.describes(run)))
}
