//! Counts what the metrics report.

use sqlx::query;

use crate::server::base::{Db, Result};

pub async fn count_stranded_workspaces(db: &mut Db) -> Result<i64> {
    let count = query("SELECT COUNT(*) FROM workspaces WHERE is_stranded = 1");
    Ok(db.number(count).await?.unwrap_or(0))
}
