//! Reads the audit trail.

use jiff::Timestamp;
use sqlx::query;

use crate::server::base::{AuditEvent, Db, Listing, Page, Result};

/// Which events to list. An empty `actor` or `workspace` matches every event.
pub struct AuditFilter {
    pub since: Option<Timestamp>,
    pub actor: String,
    pub workspace: String,
}

/// Lists the events that pass `filter`, newest first.
pub async fn audit_events(
    db: &mut Db,
    filter: &AuditFilter,
    page: Page,
) -> Result<Listing<AuditEvent>> {
    let since = filter.since.map_or(i64::MIN, Timestamp::as_microsecond);
    let [count, items] = [
        "SELECT COUNT(*) FROM audit_events
         WHERE microsecond > $1 AND $2 IN ('', actor) AND $3 IN ('', workspace)",
        "SELECT body FROM audit_events
         WHERE microsecond > $1 AND $2 IN ('', actor) AND $3 IN ('', workspace)
         ORDER BY microsecond DESC, id LIMIT $4 OFFSET $5",
    ]
    .map(|sql| query(sql).bind(since).bind(&filter.actor).bind(&filter.workspace));
    db.listing(count, items, page).await
}
