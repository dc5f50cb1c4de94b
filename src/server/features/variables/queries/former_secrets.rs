//! Values that sensitive variables once had. A state may still hold them, and a plan then shows them.

use serde::{Deserialize, Serialize};
use sqlx::query;

use crate::protocol::{Variable, WorkspaceId};
use crate::server::base::{Db, Failure, Result, Sealed, to_body};
use crate::server::features::variables::records::VariableOwner;

const EVERYONE: &str = "global";

/// Each has one row. Its writer holds the workspace's lock for a workspace's own, else that of the sets.
pub enum Keeper<'a> {
    Owner(&'a VariableOwner),
    /// For the sets that a workspace no longer has.
    Heir(&'a WorkspaceId),
    /// For the sets that are no longer global.
    Everyone,
}

impl Keeper<'_> {
    fn id(&self) -> String {
        match self {
            Self::Owner(owner) => owner.id().to_owned(),
            Self::Heir(workspace) => format!("{workspace}/sets"),
            Self::Everyone => EVERYONE.to_owned(),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Kept {
    keeper: String,
    values: Sealed,
}

fn context(keeper: &str) -> String {
    format!("former secrets of {keeper}")
}

impl Db {
    fn open_kept(&self, rows: Vec<Kept>) -> Result<Vec<Variable>> {
        let mut all = Vec::new();
        for Kept { keeper, values } in rows {
            let text = self.unseal(&context(&keeper), &values)?;
            let values: Vec<Variable> =
                serde_json::from_str(text.expose()).map_err(Failure::storage)?;
            all.extend(values);
        }
        Ok(all)
    }

    /// The newest first.
    pub async fn former_secrets(&mut self, keeper: &Keeper<'_>) -> Result<Vec<Variable>> {
        let select = query("SELECT body FROM former_secrets WHERE owner_id = $1");
        let rows = self.all(select.bind(keeper.id())).await?;
        self.open_kept(rows)
    }

    /// Those of the workspace first, then those of every set that it has or had.
    pub async fn former_secrets_for(&mut self, id: &WorkspaceId) -> Result<Vec<Variable>> {
        let select = query(
            "SELECT body FROM former_secrets WHERE owner_id IN ($1, $2, $3)
             OR owner_id IN (SELECT id FROM variable_sets WHERE is_global = 1)
             OR owner_id IN (SELECT set_id FROM variable_set_workspaces WHERE workspace_id = $1)",
        );
        let select = select.bind(id.as_str()).bind(Keeper::Heir(id).id()).bind(EVERYONE);
        let mut rows: Vec<Kept> = self.all(select).await?;
        rows.sort_by_key(|row| row.keeper != id.as_str());
        self.open_kept(rows)
    }

    pub async fn save_former_secrets(
        &mut self,
        keeper: &Keeper<'_>,
        values: &[Variable],
    ) -> Result<()> {
        let keeper = keeper.id();
        let values = self.seal(&context(&keeper), &to_body(&values)?.into());
        let upsert = query(
            "INSERT INTO former_secrets (owner_id, body) VALUES ($1, $2)
             ON CONFLICT (owner_id) DO UPDATE SET body = excluded.body",
        );
        self.execute(upsert.bind(keeper.clone()).bind(to_body(&Kept { keeper, values })?)).await
    }
}
