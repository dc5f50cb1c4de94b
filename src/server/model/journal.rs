//! An apply's journal: each chunk is stored, encrypted, under the offset of its first byte.
//!
//! A journal is deleted when its apply reports a whole state. Of a lost apply's journal only the size
//! is kept once a later state covers it.

use sqlx::{Row, query};

use super::run::Run;
use crate::protocol::{RunId, WorkspaceId};
use crate::server::base::{Damaged, Db, Failure, Result};

const SELECT_SIZE: &str = "SELECT size FROM journals WHERE run_id = $1";
/// About how much of a journal one query reads.
const PAGE_BYTES: i64 = 8 << 20;

impl Db {
    /// Opens the journal of an apply, unless it is open. The server keeps none for a backend that it
    /// does not hold.
    pub async fn open_journal(&mut self, run: &Run) -> Result<()> {
        if run.execution.own_backend {
            return Ok(());
        }
        let insert = query(
            "INSERT INTO journals (run_id, workspace_id, size) VALUES ($1, $2, 0)
             ON CONFLICT (run_id) DO NOTHING",
        );
        self.execute(insert.bind(run.id.as_str()).bind(run.workspace.as_str())).await
    }

    /// How many bytes of the journal have come, or `None` if it has no row.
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

    /// Returns the first `size` bytes of a journal that no state covers. `size` has to be one that
    /// the journal has had.
    pub async fn journal(&mut self, run: &RunId, size: u64) -> Result<Vec<u8>> {
        debug_assert!(!self.is_in_transaction(), "a journal is read before a transaction");
        let size = size as i64;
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
                return Err(Failure::storage(Damaged(label(run, from))));
            }
            for row in rows {
                // A chunk opens only at its own offset, so a missing one cannot go unnoticed.
                let bytes = self.cipher().open(&label(run, journal.len() as i64), row.try_get(0)?);
                journal.extend(bytes.map_err(Failure::storage)?);
            }
        }
        Ok(journal)
    }

    /// Deletes the journal for good: later appends are refused.
    pub async fn delete_journal(&mut self, run: &RunId) -> Result<()> {
        self.execute(query("DELETE FROM journals WHERE run_id = $1").bind(run.as_str())).await
    }

    /// Deletes the content of the workspace's journals, except that of `kept`.
    pub async fn empty_journals(
        &mut self,
        workspace: &WorkspaceId,
        kept: Option<&RunId>,
    ) -> Result<()> {
        let delete = query(
            "DELETE FROM journal_chunks WHERE run_id IN
             (SELECT run_id FROM journals WHERE workspace_id = $1 AND run_id <> $2)",
        );
        self.execute(delete.bind(workspace.as_str()).bind(kept.map_or("", RunId::as_str))).await
    }
}

fn label(run: &RunId, position: i64) -> String {
    format!("{run}/journal/{position}")
}
