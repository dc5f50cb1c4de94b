//! Locking and unlocking a workspace.

use axum::response::Response;
use maud::{Markup, html};

use crate::server::authz::{Action, may};
use crate::server::base::{Failure, Result};
use crate::server::features::workspaces::service;
use crate::server::http::page::parts::{badge, lock_holder, tone};
use crate::server::http::page::request::PageRequest;
use crate::server::model::{Lock, Workspace, workspace_path};

/// Only a person's lock can be broken here. A run's page ends a run, and a lost apply is recovered.
pub fn card(request: &PageRequest, workspace: &Workspace) -> Result<Markup> {
    let principal = request.principal()?;
    let allows = |action| may(principal, action, workspace);
    let form =
        |end: &str, fields| request.form(&format!("{}/{end}", workspace_path(workspace)), fields);
    Ok(html! {
        section.card #lock-card {
            h2 {
                "Lock"
                @if workspace.lock.is_some() { (badge(tone::WARN, "Locked")) } @else { span.muted { "Free" } }
            }
            footer.stacked {
                @match &workspace.lock {
                    None if allows(Action::Lock) => (form("lock", html! {
                        input name="reason" maxlength="1000" placeholder="Reason (optional)" aria-label="Reason";
                        button #lock { "Lock" }
                    })),
                    None => span.muted { "Locking needs the right to apply." },
                    Some(Lock::Person { holder, .. }) if principal.is(holder) && allows(Action::Lock) => {
                        (form("unlock", html! { button #unlock { "Unlock" } }))
                    },
                    Some(Lock::Person { holder, position, .. }) if allows(Action::BreakAnyLock) => (form("force-unlock", html! {
                        input type="hidden" name="lock" value=(position);
                        span.muted { (holder.name) " may be in the middle of an apply." }
                        button.danger #force-unlock { "Break the lock" }
                    })),
                    Some(_) => span.muted { (lock_holder(workspace)) },
                }
            }
        }
    })
}

pub async fn lock(request: PageRequest) -> Result<Response> {
    let workspace = request.workspace().await?;
    service::lock(&request.context, request.principal()?, &workspace.id, request.field("reason"))
        .await?;
    Ok(request.redirect(&workspace_path(&workspace)))
}

pub async fn unlock(request: PageRequest) -> Result<Response> {
    let workspace = request.workspace().await?;
    service::unlock(&request.context, request.principal()?, &workspace.id).await?;
    Ok(request.redirect(&workspace_path(&workspace)))
}

pub async fn force_unlock(request: PageRequest) -> Result<Response> {
    let workspace = request.workspace().await?;
    let shown = request.field("lock").parse().ok();
    if !matches!(workspace.lock, Some(Lock::Person { position, .. }) if Some(position) == shown) {
        return Err(Failure::conflict("the lock has changed since the page was drawn; look again"));
    }
    service::force_unlock(&request.context, request.principal()?, &workspace.id).await?;
    Ok(request.redirect(&workspace_path(&workspace)))
}
