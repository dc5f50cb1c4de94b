//! The variables of workspaces and of variable sets. Every value is encrypted.

use serde::{Deserialize, Serialize};
use sqlx::query;

use super::db::to_body;
use super::{Db, Sealed, VariableSetId};
use crate::protocol::{Secret, WorkspaceId, id_type};
use crate::server::failure::{Failure, Result};

id_type!(VariableId, "var");

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Category {
    Terraform,
    Env,
    /// A setting of the workspace's own backend.
    Backend,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum VariableOwner {
    Workspace(WorkspaceId),
    Set(VariableSetId),
}

impl VariableOwner {
    pub fn id(&self) -> &str {
        match self {
            Self::Workspace(id) => id.as_str(),
            Self::Set(id) => id.as_str(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredVariable {
    pub id: VariableId,
    pub owner: VariableOwner,
    pub key: String,
    pub category: Category,
    pub description: String,
    pub hcl: bool,
    pub sensitive: bool,
    pub apply_only: bool,
    pub value: Sealed,
}

impl Db {
    pub fn value_of(&self, variable: &StoredVariable) -> Result<Secret> {
        self.unseal(variable.id.as_str(), &variable.value)
    }

    pub async fn variable(
        &mut self,
        owner: &VariableOwner,
        id: &VariableId,
    ) -> Result<StoredVariable> {
        let select = query("SELECT body FROM variables WHERE id = $1 AND owner_id = $2");
        let found = self.first(select.bind(id.as_str()).bind(owner.id())).await?;
        found.ok_or_else(|| Failure::not_found("variable"))
    }

    /// By category and key.
    pub async fn variables_of(&mut self, owner: &VariableOwner) -> Result<Vec<StoredVariable>> {
        let select = query("SELECT body FROM variables WHERE owner_id = $1").bind(owner.id());
        let mut variables: Vec<StoredVariable> = self.all(select).await?;
        variables.sort_by(|a, b| (a.category, &a.key).cmp(&(b.category, &b.key)));
        Ok(variables)
    }

    pub async fn save_variable(&mut self, variable: &StoredVariable) -> Result<()> {
        let upsert = query(
            "INSERT INTO variables (id, owner_id, body) VALUES ($1, $2, $3)
             ON CONFLICT (id) DO UPDATE SET body = excluded.body",
        );
        let upsert = upsert.bind(variable.id.as_str()).bind(variable.owner.id());
        self.execute(upsert.bind(to_body(variable)?)).await
    }

    pub async fn delete_variable(&mut self, id: &VariableId) -> Result<()> {
        self.execute(query("DELETE FROM variables WHERE id = $1").bind(id.as_str())).await
    }
}
