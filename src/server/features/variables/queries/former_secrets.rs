//! Values that sensitive variables once had. A state may still hold them, and a plan then shows them.

use serde::{Deserialize, Serialize};
use sqlx::query;

use crate::protocol::{Variable, WorkspaceId};
use crate::server::base::{Db, Failure, Result, Sealed, to_body};
use crate::server::features::variables::records::VariableOwner;

const EVERYONE: &str = "global";

/// Whose former secrets a row holds. To write a workspace's own row, hold that workspace's lock.
/// For any other row, hold the lock of the sets.
pub enum SecretOwner<'a> {
    Owner(&'a VariableOwner),
    /// For the sets that a workspace no longer has.
    FormerSets(&'a WorkspaceId),
    /// For the sets that are no longer global.
    Everyone,
}

impl SecretOwner<'_> {
    fn id(&self) -> String {
        match self {
            Self::Owner(owner) => owner.id().to_owned(),
            Self::FormerSets(workspace) => format!("{workspace}/sets"),
            Self::Everyone => EVERYONE.to_owned(),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Kept {
    keeper: String,
    values: Sealed,
}

fn label(keeper: &str) -> String {
    format!("former secrets of {keeper}")
}

fn open_kept(db: &Db, rows: Vec<Kept>) -> Result<Vec<Variable>> {
    let mut all = Vec::new();
    for Kept { keeper, values } in rows {
        let text = db.unseal(&label(&keeper), &values)?;
        let values: Vec<Variable> =
            serde_json::from_str(text.expose()).map_err(Failure::storage)?;
        all.extend(values);
    }
    Ok(all)
}

/// Lists one owner's former secrets, newest first.
pub async fn former_secrets(db: &mut Db, keeper: &SecretOwner<'_>) -> Result<Vec<Variable>> {
    let select = query("SELECT body FROM former_secrets WHERE owner_id = $1");
    let rows = db.all(select.bind(keeper.id())).await?;
    open_kept(db, rows)
}

/// Lists the workspace's former secrets, then those of every set that it has or had.
pub async fn former_secrets_for(db: &mut Db, id: &WorkspaceId) -> Result<Vec<Variable>> {
    let select = query(
        "SELECT body FROM former_secrets WHERE owner_id IN ($1, $2, $3)
         OR owner_id IN (SELECT id FROM variable_sets WHERE is_global = 1)
         OR owner_id IN (SELECT set_id FROM variable_set_workspaces WHERE workspace_id = $1)
         OR owner_id IN (SELECT set_id FROM variable_set_projects
             WHERE project_id = (SELECT project_id FROM workspaces WHERE id = $1))",
    );
    let select = select.bind(id.as_str()).bind(SecretOwner::FormerSets(id).id()).bind(EVERYONE);
    let mut rows: Vec<Kept> = db.all(select).await?;
    rows.sort_by_key(|row| row.keeper != id.as_str());
    open_kept(db, rows)
}

pub async fn save_former_secrets(
    db: &mut Db,
    keeper: &SecretOwner<'_>,
    values: &[Variable],
) -> Result<()> {
    let keeper = keeper.id();
    let values = db.seal(&label(&keeper), &to_body(&values)?.into());
    let upsert = query(
        "INSERT INTO former_secrets (owner_id, body) VALUES ($1, $2)
         ON CONFLICT (owner_id) DO UPDATE SET body = excluded.body",
    );
    db.execute(upsert.bind(keeper.clone()).bind(to_body(&Kept { keeper, values })?)).await
}
