//! Finds what has been idle for too long.

use jiff::Timestamp;
use sqlx::query;

use crate::protocol::RunId;
use crate::server::base::{ConfigurationId, Db, Result};
use crate::server::model::{Configuration, Run};

const BATCH: i64 = 100;

/// Returns a batch of the runs that have been idle since before `time`.
pub async fn runs_idle_since(db: &mut Db, time: Timestamp) -> Result<Vec<Run>> {
    let select = query("SELECT body FROM runs WHERE idle_since < $1 LIMIT $2");
    db.all(select.bind(time.as_millisecond()).bind(BATCH)).await
}

/// Returns a batch of the configurations that have been idle since before `time`.
pub async fn configurations_idle_since(db: &mut Db, time: Timestamp) -> Result<Vec<Configuration>> {
    let select = query("SELECT body FROM configurations WHERE idle_since < $1 LIMIT $2");
    db.all(select.bind(time.as_millisecond()).bind(BATCH)).await
}

/// Sets since when a run has been idle. With `None`, retention does not look at it again.
pub async fn set_run_idle(db: &mut Db, id: &RunId, since: Option<Timestamp>) -> Result<()> {
    let update = query("UPDATE runs SET idle_since = $2 WHERE id = $1").bind(id.as_str());
    db.execute(update.bind(since.map(Timestamp::as_millisecond))).await
}

pub async fn set_configuration_idle(
    db: &mut Db,
    id: &ConfigurationId,
    since: Option<Timestamp>,
) -> Result<()> {
    let update = query("UPDATE configurations SET idle_since = $2 WHERE id = $1");
    db.execute(update.bind(id.as_str()).bind(since.map(Timestamp::as_millisecond))).await
}

pub async fn delete_logs(db: &mut Db, run: &RunId) -> Result<()> {
    db.execute(query("DELETE FROM log_chunks WHERE run_id = $1").bind(run.as_str())).await
}
