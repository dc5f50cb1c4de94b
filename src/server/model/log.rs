//! Logs, as the CLI reads them: each chunk is stored, encrypted, under the offset of its first byte.

use sqlx::any::AnyRow;
use sqlx::{Row, query};

use crate::protocol::{Phase, RunId};
use crate::server::base::{Db, Failure, Result, Topic};

const CHUNK_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct LogEnd {
    pub length: u64,
    pub last_byte: Option<u8>,
}

impl Db {
    fn chunk_of(&self, run: &RunId, phase: Phase, row: &AnyRow) -> Result<(i64, Vec<u8>)> {
        let position = row.try_get(0)?;
        let bytes = self.cipher().open(&label(run, phase, position), row.try_get(1)?);
        Ok((position, bytes.map_err(Failure::storage)?))
    }

    pub async fn log_end(&mut self, run: &RunId, phase: Phase) -> Result<LogEnd> {
        let select = query(
            "SELECT position, bytes FROM log_chunks WHERE run_id = $1 AND phase = $2
             ORDER BY position DESC LIMIT 1",
        );
        let rows = self.rows(select.bind(run.as_str()).bind(phase.as_str())).await?;
        let Some(row) = rows.first() else { return Ok(LogEnd::default()) };
        let (position, bytes) = self.chunk_of(run, phase, row)?;
        Ok(LogEnd {
            length: position as u64 + bytes.len() as u64,
            last_byte: bytes.last().copied(),
        })
    }

    pub async fn extend_log(
        &mut self,
        run: &RunId,
        phase: Phase,
        end: &LogEnd,
        bytes: &[u8],
    ) -> Result<()> {
        for (index, chunk) in bytes.chunks(CHUNK_BYTES).enumerate() {
            let position = end.length as i64 + (index * CHUNK_BYTES) as i64;
            let insert = query(
                "INSERT INTO log_chunks (run_id, phase, position, bytes) VALUES ($1, $2, $3, $4)",
            );
            let sealed = self.cipher().seal(&label(run, phase, position), chunk);
            let insert = insert.bind(run.as_str()).bind(phase.as_str()).bind(position);
            self.execute(insert.bind(sealed)).await?;
        }
        self.announce(Topic::Log(run.clone()));
        Ok(())
    }

    /// Returns up to `limit` bytes from `offset`.
    pub async fn log_bytes(
        &mut self,
        run: &RunId,
        phase: Phase,
        offset: u64,
        limit: usize,
    ) -> Result<Vec<u8>> {
        debug_assert!(!self.is_in_transaction(), "a log is read before a transaction, not in it");
        let offset = i64::try_from(offset).unwrap_or(i64::MAX);
        let select = query(
            "SELECT position, bytes FROM log_chunks
             WHERE run_id = $1 AND phase = $2 AND position < $4 AND position >= (
                 SELECT MAX(position) FROM log_chunks
                 WHERE run_id = $1 AND phase = $2 AND position <= $3)
             ORDER BY position",
        )
        .bind(run.as_str())
        .bind(phase.as_str())
        .bind(offset)
        .bind(offset.saturating_add(limit as i64));
        let mut found = Vec::new();
        for row in self.rows(select).await? {
            let (position, bytes) = self.chunk_of(run, phase, &row)?;
            let skip = usize::try_from(offset - position).unwrap_or(0);
            found.extend_from_slice(bytes.get(skip..).unwrap_or_default());
        }
        found.truncate(limit);
        Ok(found)
    }
}

fn label(run: &RunId, phase: Phase, position: i64) -> String {
    format!("{run}/{phase}/{position}")
}
