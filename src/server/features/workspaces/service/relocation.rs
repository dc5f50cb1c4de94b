//! Renames a workspace, or moves it to another project.

use serde_json::json;

use crate::protocol::WorkspaceId;
use crate::server::authz::{Action, Principal, Resource, authorize, may};
use crate::server::base::{
    Context, Db, Failure, ORGANIZATION, ProjectId, Result, check_name, name_taken,
};
use crate::server::change::Change;
use crate::server::features::identities::service::{NewNames, refuse_new_subject};
use crate::server::features::workspaces::queries;
use crate::server::features::{teams, variables};

const MAX_FORMER_NAMES: i64 = 100;

/// A workspace's new name and project. One that is unset stays.
#[derive(Default)]
pub struct Relocation {
    pub name: Option<String>,
    pub project: Option<ProjectId>,
    /// Goes ahead even though the workspace's cloud identity changes.
    pub accept_new_subject: bool,
}

impl Relocation {
    /// Drops what the workspace already has, and makes the checks that are too slow for its lock.
    pub(super) async fn checked(
        mut self,
        context: &Context,
        principal: &Principal,
        id: &WorkspaceId,
    ) -> Result<Self> {
        if self.name.is_none() && self.project.is_none() {
            return Ok(self);
        }
        let mut db = context.store.read();
        let workspace = db.workspace(id).await?;
        authorize(principal, Action::UpdateWorkspace, &workspace)?;
        self.name.take_if(|name| name.eq_ignore_ascii_case(&workspace.name));
        self.project.take_if(|project| *project == workspace.project);
        if let Some(name) = &self.name {
            check_name("a workspace's name", name)?;
            // Whoever may not create a name may not take it from those who may.
            let as_new = Resource::NewWorkspace(name, &workspace.project);
            if !may(principal, Action::CreateWorkspace, as_new) {
                authorize(principal, Action::CreateWorkspace, Resource::WorkspaceName(name))?;
            }
            if !may(principal, Action::ManageTeams, Resource::Site)
                && teams::service::someone_gains_by_rename(&mut db, &workspace, name).await?
            {
                return Err(Failure::forbidden(format!(
                    "as {name}, a name pattern would give a user, a team or a token a right on \
                     this workspace that it has not now; choose another name, or ask an operator"
                )));
            }
        }
        let mut project = None;
        if let Some(id) = &self.project {
            // A move hands out the project's rights and variable sets, as only an operator may.
            authorize(principal, Action::ManageProjects, Resource::Site).map_err(|refusal| {
                Failure::forbidden(format!("the request changes the `project`, and {refusal}"))
            })?;
            project = Some(db.named_project(id).await?.name);
        }
        if !self.accept_new_subject && (self.name.is_some() || project.is_some()) {
            let (project, name) = (project.as_deref(), self.name.as_deref());
            let new = NewNames { organization: None, project, workspace: name };
            refuse_new_subject(context, &[workspace], new).await?;
        }
        Ok(self)
    }

    pub(super) async fn enter_project(
        &self,
        change: &mut Change<'_>,
        principal: &Principal,
    ) -> Result<()> {
        let Some(id) = &self.project else { return Ok(()) };
        require_idle(change).await?;
        let project = change.db.hold_project(id).await?;
        let old = std::mem::replace(&mut change.workspace.project, project.id);
        let workspace = change.workspace.id.clone();
        variables::service::leave_project_sets(&mut change.db, &workspace, &old).await?;
        let former = change.db.project(&old).await?.name;
        let details = json!({"project": project.name, "former-project": former});
        change.audit(principal, "workspace.move", workspace, details).await
    }

    pub(super) async fn take_name(
        &self,
        change: &mut Change<'_>,
        principal: &Principal,
    ) -> Result<()> {
        let Some(name) = &self.name else { return Ok(()) };
        require_idle(change).await?;
        let id = change.workspace.id.clone();
        if !is_name_free(&mut change.db, name, &id).await? {
            return Err(name_taken(name));
        }
        let old = std::mem::replace(&mut change.workspace.name, name.clone());
        if queries::swap_former_name(&mut change.db, &id, &old, name).await? > MAX_FORMER_NAMES {
            return Err(Failure::invalid(format!(
                "a workspace keeps at most {MAX_FORMER_NAMES} former names; give them up with \
                 `outrider workspace release-names`"
            )));
        }
        change.audit(principal, "workspace.rename", id, json!({"former-name": old})).await
    }
}

/// A plan and its apply must see one name and one identity, and so must a recovery.
async fn require_idle(change: &mut Change<'_>) -> Result<()> {
    let runs = change.db.open_runs_of(&change.workspace.id).await?;
    let is_free = change.workspace.lock.is_none() || change.workspace.arriving_from().is_some();
    if is_free && runs.is_empty() {
        return Ok(());
    }
    Err(Failure::conflict(
        "a workspace cannot be renamed or moved while it is locked or has unfinished runs; cancel \
         or discard them, and unlock it",
    ))
}

/// Whether no workspace has the name, in any case, which holds until the transaction ends. Fails if
/// it is a former name of another workspace than `taker`.
pub(super) async fn is_name_free(db: &mut Db, name: &str, taker: &WorkspaceId) -> Result<bool> {
    db.exclusive(&format!("workspace {}", name.to_ascii_lowercase())).await?;
    if !db.workspaces_in_any_case(ORGANIZATION, name).await?.is_empty() {
        return Ok(false);
    }
    if db.workspace_once_named(name).await?.is_some_and(|renamed| renamed.id != *taker) {
        return Err(Failure::invalid(format!(
            "a workspace that was renamed keeps the name {name}, so that a `cloud` block with it \
             gets no empty workspace; that workspace's admin can give it up with `outrider \
             workspace release-names`"
        )));
    }
    Ok(true)
}

/// Lets other workspaces have the names that this one had before.
pub async fn release_names(
    context: &Context,
    principal: &Principal,
    id: &WorkspaceId,
) -> Result<()> {
    let mut change = Change::begin_as(context, principal, Action::UpdateWorkspace, id).await?;
    queries::delete_former_names(&mut change.db, id).await?;
    change.audit(principal, "workspace.release-names", id, json!({})).await?;
    change.commit().await.map(drop)
}
