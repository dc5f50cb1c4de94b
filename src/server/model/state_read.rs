//! The other workspaces whose state a run has read, from which its workspace's dependencies follow.

use serde::{Deserialize, Serialize};
use sqlx::query;

use crate::protocol::{RunId, WorkspaceId};
use crate::server::base::{Db, Result, StateVersionId, to_body};

#[derive(Serialize, Deserialize)]
pub struct StateRead {
    pub source: WorkspaceId,
    /// The source's current state at the run's first read.
    pub state: Option<StateVersionId>,
}

impl Db {
    pub async fn add_state_read(&mut self, run: &RunId, read: &StateRead) -> Result<()> {
        let insert = query(
            "INSERT INTO state_reads (run_id, source_id, body) VALUES ($1, $2, $3)
             ON CONFLICT DO NOTHING",
        );
        self.execute(insert.bind(run.as_str()).bind(read.source.as_str()).bind(to_body(read)?))
            .await
    }

    pub async fn take_state_reads(&mut self, run: &RunId) -> Result<Vec<StateRead>> {
        let delete = query("DELETE FROM state_reads WHERE run_id = $1 RETURNING body");
        self.all(delete.bind(run.as_str())).await
    }
}
