//! Keeps the last apply's own variables, with which a drift check plans again.

use sqlx::query;

use crate::protocol::{Variable, WorkspaceId};
use crate::server::base::{Db, Failure, Result, to_body};

impl Db {
    pub async fn keep_baseline_variables(
        &mut self,
        workspace: &WorkspaceId,
        variables: &[Variable],
    ) -> Result<()> {
        let insert = query("INSERT INTO baseline_variables (workspace_id, body) VALUES ($1, $2)");
        let sealed = self.seal(&context(workspace), &to_body(&variables)?.into());
        self.execute(insert.bind(workspace.as_str()).bind(to_body(&sealed)?)).await
    }

    pub async fn delete_baseline_variables(&mut self, workspace: &WorkspaceId) -> Result<()> {
        let delete = query("DELETE FROM baseline_variables WHERE workspace_id = $1");
        self.execute(delete.bind(workspace.as_str())).await
    }

    pub async fn baseline_variables(&mut self, workspace: &WorkspaceId) -> Result<Vec<Variable>> {
        let select = query("SELECT body FROM baseline_variables WHERE workspace_id = $1");
        let Some(sealed) = self.first(select.bind(workspace.as_str())).await? else {
            return Ok(Vec::new());
        };
        serde_json::from_str(self.unseal(&context(workspace), &sealed)?.expose())
            .map_err(Failure::storage)
    }
}

fn context(workspace: &WorkspaceId) -> String {
    format!("{workspace}/baseline")
}
