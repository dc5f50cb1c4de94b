//! Puts a backup's database in the place of the server's.

use std::sync::Arc;

use serde_json::json;

use super::read::Received;
use crate::dispatch::Fleets;
use crate::problem::Result;
use crate::protocol::Secret;
use crate::server::authz::Principal;
use crate::server::base::{AuditEntry, Context};
use crate::server::features::backups::queries;
use crate::server::features::{reindex, restore, users};

/// The backup is migrated, settled and verified on its own, so no dispatcher ever sees a run that
/// was open in it. `replacing` is the digest of the states that the caller has saved.
pub async fn restore(
    context: &Context,
    principal: &Principal,
    token: &Secret,
    received: Received,
    replacing: Option<String>,
) -> Result<()> {
    let store = context.store.open_copy(&received.database).await?;
    let copy = Context { store, fleets: Arc::new(Fleets::idle()), ..context.clone() };
    reindex::service::reindex(&copy.store).await?;
    restore::service::settle_restore(&copy).await?;
    users::service::carry_admin_token(&context.store, &copy.store, token).await?;
    let mut db = copy.store.write().await?;
    let details = json!({"made_at": received.about.made_at});
    db.audit(principal, AuditEntry::new("site.restore", "site", details)).await?;
    db.commit().await?;
    context.store.replace_with(&copy.store, queries::running_apply(), replacing.as_deref()).await?;
    tracing::warn!("restored the backup of {}", received.about.made_at);
    Ok(())
}
