//! An apply's journal: each chunk is stored, encrypted, under the offset of its first byte.
//!
//! A journal is open from the start of its apply until a later state covers it. It is then deleted,
//! and never opened again.

use sqlx::{Row, query};

use super::run::Run;
use super::workspace::{Lock, Workspace};
use crate::protocol::RunId;
use crate::server::base::{Db, Failure, FailureKind, Result};

const SELECT_SIZE: &str = "SELECT size FROM journals WHERE run_id = $1";
/// About how much of a journal one query reads.
const PAGE_BYTES: i64 = 8 << 20;

impl Db {
    /// Opens the journal of an apply that begins. The server keeps none for a backend that it does
    /// not hold.
    pub async fn open_journal(&mut self, run: &Run) -> Result<()> {
        if run.execution.own_backend {
            return Ok(());
        }
        let insert = query("INSERT INTO journals (run_id, workspace_id, size) VALUES ($1, $2, 0)");
        self.execute(insert.bind(run.id.as_str()).bind(run.workspace.as_str())).await
    }

    /// How many bytes the journal has, or `None` if it is not open.
    pub async fn open_journal_size(&mut self, run: &RunId) -> Result<Option<u64>> {
        Ok(self.number(query(SELECT_SIZE).bind(run.as_str())).await?.map(i64::unsigned_abs))
    }

    /// How many bytes the journal has, or 0 if there is none.
    pub async fn journal_size(&mut self, run: &RunId) -> Result<u64> {
        Ok(self.open_journal_size(run).await?.unwrap_or(0))
    }

    /// Like [`Self::open_journal_size`], and makes the journal's other writers wait until this
    /// transaction ends.
    pub async fn lock_journal(&mut self, run: &RunId) -> Result<Option<u64>> {
        let select = self.locking(SELECT_SIZE).bind(run.as_str());
        Ok(self.number(select).await?.map(i64::unsigned_abs))
    }

    /// Adds `bytes` to a locked journal that has `size` bytes.
    pub async fn extend_journal(&mut self, run: &RunId, size: u64, bytes: &[u8]) -> Result<()> {
        let position = size as i64;
        let sealed = self.cipher().seal(&label(run, position), bytes);
        let insert =
            query("INSERT INTO journal_chunks (run_id, position, bytes) VALUES ($1, $2, $3)");
        self.execute(insert.bind(run.as_str()).bind(position).bind(sealed)).await?;
        let update = query("UPDATE journals SET size = $2 WHERE run_id = $1");
        self.execute(update.bind(run.as_str()).bind(position + bytes.len() as i64)).await
    }

    /// Returns the whole journal, or `None` if it is empty or covered.
    pub async fn journal(&mut self, run: &RunId) -> Result<Option<Vec<u8>>> {
        debug_assert!(!self.is_in_transaction(), "a journal is read before a transaction");
        let size = self.journal_size(run).await? as i64;
        let mut journal = Vec::with_capacity(size as usize);
        while (journal.len() as i64) < size {
            let from = journal.len() as i64;
            let select = query(
                "SELECT bytes FROM journal_chunks
                 WHERE run_id = $1 AND position >= $2 AND position < $3 ORDER BY position",
            );
            let select = select.bind(run.as_str()).bind(from).bind(size.min(from + PAGE_BYTES));
            let rows = self.rows(select).await?;
            if rows.is_empty() {
                let damage = format!("the journal of {run} was cut short in storage");
                return match self.open_journal_size(run).await? {
                    None => Ok(None),
                    Some(_) => Err(Failure::new(FailureKind::Internal, damage)),
                };
            }
            for row in rows {
                // A chunk opens only at its own offset, so a missing one cannot go unnoticed.
                let bytes = self.cipher().open(&label(run, journal.len() as i64), row.try_get(0)?);
                journal.extend(bytes.map_err(Failure::storage)?);
            }
        }
        Ok(Some(journal).filter(|journal| !journal.is_empty()))
    }

    /// Deletes the journal for good: later appends are refused.
    pub async fn delete_journal(&mut self, run: &RunId) -> Result<()> {
        self.execute(query("DELETE FROM journals WHERE run_id = $1").bind(run.as_str())).await
    }

    /// Deletes the journals that the workspace's new current state covers. That is all but the one
    /// of the apply which holds the lock, whether it is under way or lost.
    pub async fn delete_covered_journals(&mut self, workspace: &Workspace) -> Result<()> {
        let holder = match &workspace.lock {
            Some(Lock::Run { run } | Lock::Stranded { run, .. }) => run.as_str(),
            _ => "",
        };
        let delete = query("DELETE FROM journals WHERE workspace_id = $1 AND run_id <> $2");
        self.execute(delete.bind(workspace.id.as_str()).bind(holder)).await
    }
}

fn label(run: &RunId, position: i64) -> String {
    format!("{run}/journal/{position}")
}
