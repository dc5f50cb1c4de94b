//! Lists the audit trail.

use super::queries;
pub use super::queries::AuditFilter;
use crate::server::base::{AuditEvent, Context, Listing, ORGANIZATION, Page, Result};

/// The filter may spell a workspace's name in any case. A deleted workspace's is taken as it is.
pub async fn list_events(
    context: &Context,
    mut filter: AuditFilter,
    page: Page,
) -> Result<Listing<AuditEvent>> {
    let mut db = context.store.read();
    if let Some(workspace) = db.workspace_in_any_case(ORGANIZATION, &filter.workspace).await? {
        filter.workspace = workspace.name;
    }
    queries::audit_events(&mut db, &filter, page).await
}
