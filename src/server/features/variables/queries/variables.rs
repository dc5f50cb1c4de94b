//! The variables of workspaces and of variable sets. Every value is encrypted.

use sqlx::query;

use crate::protocol::Secret;
use crate::server::base::{Db, Failure, Result, to_body};
use crate::server::features::variables::records::{StoredVariable, VariableId, VariableOwner};

pub fn value_of(db: &Db, variable: &StoredVariable) -> Result<Secret> {
    db.unseal(variable.id.as_str(), &variable.value)
}

pub async fn variable(
    db: &mut Db,
    owner: &VariableOwner,
    id: &VariableId,
) -> Result<StoredVariable> {
    let select = query("SELECT body FROM variables WHERE id = $1 AND owner_id = $2");
    let found = db.first(select.bind(id.as_str()).bind(owner.id())).await?;
    found.ok_or_else(|| Failure::not_found("variable"))
}

pub async fn any_variable(db: &mut Db, id: &VariableId) -> Result<Option<StoredVariable>> {
    db.first(query("SELECT body FROM variables WHERE id = $1").bind(id.as_str())).await
}

/// Lists the owner's variables by category and key.
pub async fn variables_of(db: &mut Db, owner: &VariableOwner) -> Result<Vec<StoredVariable>> {
    let select = query("SELECT body FROM variables WHERE owner_id = $1").bind(owner.id());
    let mut variables: Vec<StoredVariable> = db.all(select).await?;
    variables.sort_by(|a, b| (a.category, &a.key).cmp(&(b.category, &b.key)));
    Ok(variables)
}

pub async fn save_variable(db: &mut Db, variable: &StoredVariable) -> Result<()> {
    let upsert = query(
        "INSERT INTO variables (id, owner_id, body) VALUES ($1, $2, $3)
         ON CONFLICT (id) DO UPDATE SET body = excluded.body",
    );
    let upsert = upsert.bind(variable.id.as_str()).bind(variable.owner.id());
    db.execute(upsert.bind(to_body(variable)?)).await
}

pub async fn delete_variable(db: &mut Db, id: &VariableId) -> Result<()> {
    db.execute(query("DELETE FROM variables WHERE id = $1").bind(id.as_str())).await
}
