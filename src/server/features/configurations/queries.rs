//! Lists configuration versions.

use crate::protocol::WorkspaceId;
use crate::server::base::{Db, Filter, Listing, Page, Result};
use crate::server::model::Configuration;

pub async fn configurations_of(
    db: &mut Db,
    workspace: &WorkspaceId,
    page: Page,
) -> Result<Listing<Configuration>> {
    let mut filter = Filter::default();
    filter.and_in("workspace_id", [workspace]);
    db.filtered_page("configurations", &filter, "created_at DESC, id", page).await
}
