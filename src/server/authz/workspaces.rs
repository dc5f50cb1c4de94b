//! Finds the workspaces that a principal may read.

use super::principal::Caller;
use crate::server::base::{Control, Failure, Result};
use crate::server::model::{Access, Workspace};

impl Control {
    /// By its name in any case. A person needs the right to read it under the name that it has.
    pub async fn find_workspace(
        &self,
        caller: &Caller,
        organization: &str,
        name: &str,
    ) -> Result<Workspace> {
        let found = self.store.read().workspace_in_any_case(organization, name).await;
        let found = found.and_then(|found| found.ok_or_else(|| Failure::not_found("workspace")));
        if caller.person().is_ok()
            && !found.as_ref().is_ok_and(|found| caller.may(Access::Read, &found.name))
        {
            // Whether a name is in use is not for someone without a right to it to find out.
            caller.require(Access::Read, name)?;
            caller.require(Access::Read, &found.as_ref().map_err(Failure::clone)?.name)?;
        }
        found
    }

    /// Those that `caller` may read, in the order of their names.
    pub async fn readable_workspaces(
        &self,
        caller: &Caller,
        organization: &str,
    ) -> Result<Vec<Workspace>> {
        let mut workspaces = self.store.read().workspaces(organization).await?;
        workspaces.retain(|workspace| caller.may(Access::Read, &workspace.name));
        workspaces.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(workspaces)
    }
}
