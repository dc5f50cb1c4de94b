//! Names the one organization. It always answers to `default` too, under which it is stored.

use serde_json::json;

use super::queries;
use crate::server::authz::{Action, Principal, Resource, authorize};
use crate::server::base::{AuditEntry, Context, Failure, ORGANIZATION, Result, check_name};
use crate::server::features::identities::service::{NewNames, refuse_new_subject};
use crate::server::features::registry;

/// The pages under `/app/settings/` would hide this organization's workspaces.
const RESERVED_NAME: &str = "settings";

pub async fn organization_name(context: &Context) -> Result<String> {
    context.store.read().organization_name().await
}

pub async fn name_organization(
    context: &Context,
    principal: &Principal,
    name: &str,
    accept_new_subject: bool,
) -> Result<()> {
    authorize(principal, Action::ManageProjects, Resource::Site)?;
    check_name("the organization's name", name)?;
    if name == RESERVED_NAME {
        return Err(Failure::invalid("the server's pages use the name settings; choose another"));
    }
    let old = organization_name(context).await?;
    if old == name {
        return Ok(());
    }
    if !accept_new_subject {
        let workspaces = context.store.read().all_workspaces().await?;
        let new = NewNames { organization: Some(name), ..NewNames::default() };
        refuse_new_subject(context, &workspaces, new).await?;
    }
    let mut db = context.store.write().await?;
    queries::save_name(&mut db, name).await?;
    registry::service::keep_namespace(&mut db, &old).await?;
    let details = json!({"name": name, "former-name": old});
    db.audit(principal, AuditEntry::new("organization.update", ORGANIZATION, details)).await?;
    db.commit().await
}
