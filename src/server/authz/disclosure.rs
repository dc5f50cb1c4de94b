//! Records in the audit trail that a person was shown secrets.

use serde_json::json;

use super::principal::Principal;
use crate::server::base::{AuditEntry, Context};
use crate::server::model::Workspace;

/// Records that a person was shown secrets. If that fails they are shown all the same, since
/// state has to stay readable when the disk is full.
pub async fn note_disclosure(
    context: &Context,
    principal: &Principal,
    what: &str,
    subject: impl ToString,
    workspace: &Workspace,
) {
    let entry = AuditEntry::new(what, subject, json!({})).in_workspace(&workspace.name);
    let record = async {
        let mut db = context.store.write().await?;
        db.audit(principal, entry).await?;
        db.commit().await
    };
    if let Ok(person) = principal.person()
        && let Err(failure) = record.await
    {
        let (user, workspace) = (&person.user.name, &workspace.name);
        tracing::warn!(%user, %workspace, "{what} is missing from the audit trail: {failure}");
    }
}
