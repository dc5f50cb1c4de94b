//! Finds the workspaces and runs whose columns may be behind their bodies.

use serde::de::DeserializeOwned;
use sqlx::any::AnyRow;
use sqlx::{Row, query};

use crate::server::base::{Db, Result, from_body};
use crate::server::model::{Run, Workspace};

/// A few rows in the order of their ids.
pub struct Batch<T> {
    pub stale: Vec<T>,
    /// The id after which the next batch begins, or `None` if no rows were left.
    pub last_id: Option<String>,
}

/// Locks the next workspaces whose columns are from another revision, and reads their revisions.
pub async fn lock_stale_workspaces(db: &mut Db, after: &str) -> Result<Batch<(Workspace, i64)>> {
    let select = db.locking(
        "SELECT id, revision, body FROM workspaces WHERE indexed_revision <> revision AND id > $1
         ORDER BY id LIMIT 100",
    );
    let rows = db.rows(select.bind(after)).await?;
    let mut stale = Vec::new();
    for row in &rows {
        if let Some(workspace) = readable(row)? {
            stale.push((workspace, row.try_get("revision")?));
        }
    }
    Ok(Batch { stale, last_id: rows.last().map(|row| row.try_get("id")).transpose()? })
}

pub async fn has_stale_workspaces(db: &mut Db) -> Result<bool> {
    let count = query("SELECT COUNT(*) FROM workspaces WHERE indexed_revision <> revision");
    Ok(db.number(count).await? > Some(0))
}

/// Reads the next runs whose column `status` is not their status, each with its stored body.
pub async fn stale_runs(db: &mut Db, after: &str) -> Result<Batch<(Run, String)>> {
    let select = query(
        "SELECT id, status, body FROM runs WHERE indexed_final = 0 AND id > $1
         ORDER BY id LIMIT 500",
    );
    let rows = db.rows(select.bind(after)).await?;
    let mut stale = Vec::new();
    for row in &rows {
        let status: String = row.try_get("status")?;
        if let Some(run) = readable::<Run>(row)?.filter(|run| run.life.status.as_str() != status) {
            stale.push((run, row.try_get("body")?));
        }
    }
    Ok(Batch { stale, last_id: rows.last().map(|row| row.try_get("id")).transpose()? })
}

/// Skips a body that cannot be read, since one damaged row must not keep the server from starting.
fn readable<T: DeserializeOwned>(row: &AnyRow) -> Result<Option<T>> {
    let id: String = row.try_get("id")?;
    Ok(from_body(row).inspect_err(|failure| tracing::warn!("cannot index {id}: {failure}")).ok())
}
