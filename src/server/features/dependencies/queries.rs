//! Reads and saves dependencies, and the records of ordered runs.

use jiff::Timestamp;
use sqlx::any::AnyRow;
use sqlx::{Row, query};

use super::graph::Graph;
use super::records::{Dependency, OrderedRun, Origin, RunTriggerId};
use crate::protocol::{RunId, WorkspaceId};
use crate::server::base::{Db, Failure, Filter, Result, from_body, from_column, to_body};
use crate::server::model::{Run, Scope, Workspace};

/// Whoever changes a dependency calls this before reading it. Both of its workspaces change a
/// dependency, so the lock of one is not enough; and two new ones could together close a cycle.
pub async fn lock_dependencies(db: &mut Db) -> Result<()> {
    db.exclusive("dependencies").await
}

pub async fn graph(db: &mut Db) -> Result<Graph> {
    let rows = db.rows(query("SELECT workspace_id, source_id FROM dependencies")).await?;
    let id = |row: &AnyRow, index: usize| -> Result<WorkspaceId> {
        row.try_get::<String, _>(index)?.try_into().map_err(Failure::storage)
    };
    let pairs: Result<Vec<_>> = rows.iter().map(|row| Ok((id(row, 0)?, id(row, 1)?))).collect();
    pairs.map(Graph::new)
}

/// Whether the workspace is at either end of a dependency.
pub async fn is_in_graph(db: &mut Db, workspace: &WorkspaceId) -> Result<bool> {
    let select =
        query("SELECT 1 FROM dependencies WHERE workspace_id = $1 OR source_id = $1 LIMIT 1");
    Ok(!db.rows(select.bind(workspace.as_str())).await?.is_empty())
}

pub async fn dependencies_of(db: &mut Db, workspace: &WorkspaceId) -> Result<Vec<Dependency>> {
    let select = query("SELECT body FROM dependencies WHERE workspace_id = $1 ORDER BY source_id");
    db.all(select.bind(workspace.as_str())).await
}

pub async fn dependencies_on(db: &mut Db, source: &WorkspaceId) -> Result<Vec<Dependency>> {
    let select = query("SELECT body FROM dependencies WHERE source_id = $1 ORDER BY workspace_id");
    db.all(select.bind(source.as_str())).await
}

pub async fn dependency(
    db: &mut Db,
    workspace: &WorkspaceId,
    source: &WorkspaceId,
) -> Result<Option<Dependency>> {
    let select = query("SELECT body FROM dependencies WHERE workspace_id = $1 AND source_id = $2");
    db.first(select.bind(workspace.as_str()).bind(source.as_str())).await
}

pub async fn with_trigger(db: &mut Db, id: &RunTriggerId) -> Result<Dependency> {
    let select = query("SELECT body FROM dependencies WHERE trigger_id = $1").bind(id.as_str());
    db.first(select).await?.ok_or_else(|| Failure::not_found("run trigger"))
}

pub async fn due_dependencies(db: &mut Db) -> Result<Vec<Dependency>> {
    db.all(query("SELECT body FROM dependencies WHERE is_due = 1")).await
}

/// The dependencies that have both ends in `scope`.
pub async fn dependencies_within(db: &mut Db, scope: &Scope) -> Result<Vec<Dependency>> {
    let mut filter = Filter::default();
    scope.restrict(&mut filter, "workspace_id");
    scope.restrict(&mut filter, "source_id");
    db.all(filter.query("SELECT body FROM dependencies", "")).await
}

/// The workspaces in `scope` that are at either end of a dependency, each with its current run.
pub async fn workspaces_within(
    db: &mut Db,
    scope: &Scope,
) -> Result<Vec<(Workspace, Option<Run>)>> {
    let mut filter = Filter::default();
    filter.and(
        "w.id IN (SELECT workspace_id FROM dependencies UNION SELECT source_id FROM dependencies)",
    );
    scope.restrict(&mut filter, "w.id");
    let select = filter.query(
        "SELECT w.body, COALESCE(r.body, 'null') AS run
         FROM workspaces w LEFT JOIN runs r ON r.id = w.current_run_id",
        "",
    );
    db.rows(select)
        .await?
        .iter()
        .map(|row| Ok((from_body(row)?, from_column(row, "run")?)))
        .collect()
}

/// Saves the dependency, or deletes it if there is no reason for it any more.
pub async fn save_dependency(db: &mut Db, dependency: &Dependency) -> Result<()> {
    let of_pair = |sql: &'static str| {
        query(sql).bind(dependency.workspace.as_str()).bind(dependency.source.as_str())
    };
    if dependency.trigger.is_none() && !dependency.reads_state {
        let delete = "DELETE FROM dependencies WHERE workspace_id = $1 AND source_id = $2";
        return db.execute(of_pair(delete)).await;
    }
    let upsert = of_pair(
        "INSERT INTO dependencies (workspace_id, source_id, trigger_id, is_due, body)
         VALUES ($1, $2, $3, $4, $5)
         ON CONFLICT (workspace_id, source_id) DO UPDATE SET trigger_id = $3, is_due = $4, body = $5",
    )
    .bind(dependency.trigger.as_ref().map(|trigger| trigger.id.to_string()))
    .bind(i64::from(dependency.due.is_some()))
    .bind(to_body(dependency)?);
    db.execute(upsert).await
}

pub async fn save_ordered_run(db: &mut Db, ordered: &OrderedRun) -> Result<()> {
    let commit = match &ordered.origin {
        Origin::Merge { commit } => commit.clone(),
        Origin::ChangedOutputs => None,
    };
    let upsert = query(
        "INSERT INTO ordered_runs (run_id, workspace_id, merged_commit, last_cause, body)
         VALUES ($1, $2, $3, $4, $5) ON CONFLICT (run_id) DO UPDATE SET last_cause = $4, body = $5",
    )
    .bind(ordered.run.as_str())
    .bind(ordered.workspace.as_str())
    .bind(commit)
    .bind(ordered.causes.last.as_millisecond())
    .bind(to_body(ordered)?);
    db.execute(upsert).await
}

pub async fn ordered_run(db: &mut Db, run: &RunId) -> Result<Option<OrderedRun>> {
    db.first(query("SELECT body FROM ordered_runs WHERE run_id = $1").bind(run.as_str())).await
}

pub async fn earlier_run_of_merge(db: &mut Db, commit: &str) -> Result<Option<OrderedRun>> {
    let select =
        query("SELECT body FROM ordered_runs WHERE merged_commit = $1 ORDER BY last_cause LIMIT 1");
    db.first(select.bind(commit)).await
}

pub async fn runs_awaiting_sources(db: &mut Db) -> Result<Vec<(OrderedRun, Run)>> {
    let select = query(
        "SELECT o.body, r.body AS run FROM runs r JOIN ordered_runs o ON o.run_id = r.id
         WHERE r.status = 'pending' ORDER BY r.position",
    );
    let mut pending = with_runs(db.rows(select).await?)?;
    pending.retain(|(_, run)| run.life.awaits_sources);
    Ok(pending)
}

/// The workspace's ordered runs that have not ended, or have a cause at or after `since`. The newest
/// is first.
pub async fn ordered_runs_of(
    db: &mut Db,
    workspace: &WorkspaceId,
    since: Timestamp,
) -> Result<Vec<(OrderedRun, Run)>> {
    let select = query(
        "SELECT o.body, r.body AS run FROM ordered_runs o JOIN runs r ON r.id = o.run_id
         WHERE o.run_id IN (
             SELECT id FROM runs WHERE workspace_id = $1 AND is_final = 0
             UNION SELECT run_id FROM ordered_runs WHERE workspace_id = $1 AND last_cause >= $2)
         ORDER BY r.position DESC",
    );
    with_runs(db.rows(select.bind(workspace.as_str()).bind(since.as_millisecond())).await?)
}

fn with_runs(rows: Vec<AnyRow>) -> Result<Vec<(OrderedRun, Run)>> {
    rows.iter().map(|row| Ok((from_body(row)?, from_column(row, "run")?))).collect()
}
