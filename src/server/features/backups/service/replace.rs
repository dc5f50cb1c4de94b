//! Puts a backup's database in the place of the server's.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::json;

use super::read::Received;
use crate::checks::{Finding, enforce};
use crate::dispatch::Fleets;
use crate::problem::{Problem, Result};
use crate::protocol::Secret;
use crate::server::authz::Principal;
use crate::server::base::{AuditEntry, Context};
use crate::server::features::backups::queries;
use crate::server::features::{reindex, restore, users};
use crate::server::model::{Lock, Workspace};

#[derive(serde::Deserialize)]
pub struct Terms {
    /// The digest of the states that the caller has saved.
    replacing: Option<String>,
    /// Go on although locks would be lost, or the backup lacks a current state.
    #[serde(default)]
    force: bool,
}

/// The backup is migrated, settled and verified on its own, so no dispatcher ever sees a run that
/// was open in it.
pub async fn restore(
    context: &Context,
    principal: &Principal,
    token: &Secret,
    received: Received,
    terms: Terms,
) -> Result<()> {
    let store = context.store.open_copy(&received.database).await?;
    let copy = Context { store, fleets: Arc::new(Fleets::idle()), ..context.clone() };
    reindex::service::reindex(&copy.store).await?;
    let mut findings = newer_locks(context, &copy).await?;
    findings.extend(restore::service::settle(&copy).await?);
    if let Err(problem) = enforce(&findings) {
        if !terms.force {
            return Err(Problem::new(format!(
                "{problem}\nWith --force, the restore goes on all the same."
            )));
        }
        tracing::warn!("restoring by force: {problem}");
    }
    users::service::carry_admin_token(&context.store, &copy.store, token).await?;
    let mut db = copy.store.write().await?;
    let details = json!({"made_at": received.about.made_at, "force": terms.force});
    db.audit(principal, AuditEntry::new("site.restore", "site", details)).await?;
    db.commit().await?;
    context
        .store
        .replace_with(&copy.store, queries::running_apply(), terms.replacing.as_deref())
        .await?;
    tracing::warn!("restored the backup of {}", received.about.made_at);
    Ok(())
}

/// A lock that the backup lacks may guard an apply on someone's machine, or one that was lost.
async fn newer_locks(live: &Context, copy: &Context) -> Result<Vec<Finding>> {
    let copied = copy.store.read().all_workspaces().await?;
    let copied: HashMap<_, _> = copied.into_iter().map(|it| (it.id, it.lock)).collect();
    let finding = |workspace: Workspace| {
        let name = &workspace.name;
        let problem = match &workspace.lock {
            lock if copied.get(&workspace.id) == Some(lock) => return None,
            Some(Lock::Person { holder, .. }) => {
                Problem::new(format!("{} has locked {name} since the backup", holder.name))
                    .hint("wait until it is unlocked")
            }
            Some(Lock::Stranded { cause, .. }) if !cause.contains(restore::service::CAUSE) => {
                Problem::new(format!("an apply in {name} was lost since the backup"))
                    .hint(format!("run `outrider recover {name}`, and keep its state"))
            }
            _ => return None,
        };
        Some(Finding::failed(problem))
    };
    Ok(live.store.read().all_workspaces().await?.into_iter().filter_map(finding).collect())
}
