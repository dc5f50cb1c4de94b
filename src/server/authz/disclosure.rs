//! Records in the audit trail that a person was shown secrets.

use serde_json::json;

use super::principal::Caller;
use crate::server::base::{Act, Control};
use crate::server::model::Workspace;

impl Control {
    /// Records that a person was shown secrets. If that fails they are shown all the same, since
    /// state has to stay readable when the disk is full.
    pub async fn note_disclosure(
        &self,
        caller: &Caller,
        what: &str,
        subject: impl ToString,
        workspace: &Workspace,
    ) {
        let act = Act::new(what, subject, json!({})).in_workspace(&workspace.name);
        let record = async {
            let mut db = self.store.write().await?;
            db.audit(caller, act).await?;
            db.commit().await
        };
        if let Ok(person) = caller.person()
            && let Err(failure) = record.await
        {
            let (user, workspace) = (&person.user.name, &workspace.name);
            tracing::warn!(%user, %workspace, "{what} is missing from the audit trail: {failure}");
        }
    }
}
