//! An identity's subject, and the warning before a change of the names in it.

use crate::protocol::asks_for_identity;
use crate::server::base::{Context, Failure, Result};
use crate::server::features::variables;
use crate::server::model::{Category, Workspace};

/// The claim `sub`, without its phase.
pub fn full_name(organization: &str, project: &str, workspace: &str) -> String {
    format!("organization:{organization}:project:{project}:workspace:{workspace}")
}

/// The names that a change would give. One that is unset stays.
#[derive(Default)]
pub struct NewNames<'a> {
    pub organization: Option<&'a str>,
    pub project: Option<&'a str>,
    pub workspace: Option<&'a str>,
}

/// Fails if one of `workspaces` asks for an identity whose subject `new` would change. It reads
/// each one's variables, so call it outside a transaction.
pub async fn refuse_new_subject(
    context: &Context,
    workspaces: &[Workspace],
    new: NewNames<'_>,
) -> Result<()> {
    for workspace in workspaces {
        let all = variables::service::list_effective_variables(context, &workspace.id).await?;
        if !all.iter().any(|it| it.category == Category::Env && asks_for_identity(&it.key)) {
            continue;
        }
        let mut db = context.store.read();
        let organization = db.organization_name().await?;
        let project = db.project(&workspace.project).await?.name;
        let before = full_name(&organization, &project, &workspace.name);
        let after = full_name(
            new.organization.unwrap_or(&organization),
            new.project.unwrap_or(&project),
            new.workspace.unwrap_or(&workspace.name),
        );
        if before != after {
            let others =
                if workspaces.len() > 1 { ", and perhaps of other workspaces" } else { "" };
            return Err(Failure::invalid(format!(
                "this changes the cloud identity of {}{others}: its `sub` begins with `{before}` \
                 and would begin with `{after}`. Nothing was changed. Make the cloud trust the new \
                 one too, then repeat this with --accept-new-subject, or the attribute \
                 `accept-new-subject`",
                workspace.name
            )));
        }
    }
    Ok(())
}
