//! Setting and deleting the variables of a workspace or a variable set.

use serde::Deserialize;
use serde_json::json;

use super::former_secrets::{remember, secret_input};
use super::sets::edit_variable_sets;
use crate::hcl::{check_constant, is_identifier, without_bom};
use crate::protocol::{Secret, Variable};
use crate::server::authz::{Action, Principal};
use crate::server::base::{AuditEntry, Context, Db, Failure, Result, check_description};
use crate::server::change::Change;
use crate::server::features::variables::queries::{self, SecretOwner};
use crate::server::features::variables::records::{StoredVariable, VariableId, VariableOwner};
use crate::server::model::Category;

const MAX_VARIABLES_OF_OWNER: usize = 1000;
const MAX_KEY_BYTES: usize = 255;
const MAX_VALUE_BYTES: usize = 256 << 10;
/// A value of this size, with its key, fits the kernel's limit for one entry of an environment.
const MAX_ENV_VALUE_BYTES: usize = 127 << 10;

/// Changes to a variable. A field that is unset keeps its value.
#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct VariableChanges {
    key: Option<String>,
    value: Option<Secret>,
    description: Option<String>,
    category: Option<Category>,
    hcl: Option<bool>,
    sensitive: Option<bool>,
    apply_only: Option<bool>,
    missing: Option<bool>,
}

impl VariableChanges {
    fn apply_to(self, db: &Db, variable: &mut StoredVariable) -> Result<()> {
        if variable.sensitive && self.sensitive == Some(false) && self.value.is_none() {
            let detail = "a sensitive value is never shown; send a new `value` with `sensitive`";
            return Err(Failure::invalid(detail));
        }
        // A client may send back `missing` as it read it, together with the value.
        let has_value = self.value.is_some();
        if self.missing == Some(false) && variable.is_missing && !has_value {
            return Err(Failure::invalid("a variable is `missing` until it gets a `value`"));
        }
        variable.is_missing = !has_value && self.missing.unwrap_or(variable.is_missing);
        // What an earlier release stored can still be renamed or described.
        let is_new_text = self.value.is_some() || self.hcl.is_some_and(|hcl| hcl != variable.hcl);
        let value = self.value.map_or_else(|| queries::value_of(db, variable), Ok)?;
        variable.value = db.seal(variable.id.as_str(), &value);
        variable.key = self.key.unwrap_or_else(|| variable.key.clone());
        variable.description = self.description.unwrap_or_else(|| variable.description.clone());
        variable.category = self.category.unwrap_or(variable.category);
        variable.hcl = self.hcl.unwrap_or(variable.hcl);
        variable.sensitive = self.sensitive.unwrap_or(variable.sensitive);
        variable.apply_only = self.apply_only.unwrap_or(variable.apply_only);
        check(variable, value.expose())?;
        if variable.hcl && is_new_text && !variable.is_missing {
            check_hcl(&variable.key, value.expose())
        } else {
            Ok(())
        }
    }
}

fn check_hcl(key: &str, value: &str) -> Result<()> {
    check_constant(without_bom(value).trim()).map_err(|fault| {
        Failure::invalid(format!(
            "the value of {key} is not valid HCL ({fault}); write it as in a `.tfvars` file, with \
             strings in double quotes, or do not mark it as `hcl`"
        ))
    })
}

fn check(variable: &StoredVariable, value: &str) -> Result<()> {
    let (key, is_env) = (variable.key.as_str(), variable.category == Category::Env);
    let max_value = if is_env { MAX_ENV_VALUE_BYTES } else { MAX_VALUE_BYTES };
    let is_odd = |c: char| c == '=' || c.is_whitespace() || c.is_control();
    let fault = if !(1..=MAX_KEY_BYTES).contains(&key.len()) || key.contains(is_odd) {
        format!("a `key` has 1 to {MAX_KEY_BYTES} bytes, with no `=` and no space")
    } else if !is_env && !is_identifier(key) {
        "this `key` has letters, digits, `_` and `-`, and begins with a letter or `_`".to_owned()
    } else if value.len() > max_value {
        format!("a `value` of this category has at most {} KiB", max_value >> 10)
    } else if is_env && value.contains('\0') {
        "an environment variable cannot hold NUL".to_owned()
    } else if is_env && variable.hcl {
        "an environment variable is plain text, so it cannot be `hcl`".to_owned()
    } else if variable.apply_only && variable.category == Category::Terraform {
        "a Terraform variable cannot be `apply-only`, since the plan fixes its value".into()
    } else {
        return check_description(&variable.description);
    };
    Err(Failure::invalid(fault))
}

fn act(what: &str, variable: &StoredVariable, workspace: Option<String>) -> AuditEntry {
    let details = json!({
        "owner": variable.owner.id(),
        "key": variable.key,
        "category": variable.category,
        "sensitive": variable.sensitive,
        "apply-only": variable.apply_only,
    });
    AuditEntry { workspace, ..AuditEntry::new(what, &variable.id, details) }
}

/// A transaction in which nobody else changes the owner, and the owner's name if it is a workspace.
async fn edit_variables(
    context: &Context,
    principal: &Principal,
    owner: &VariableOwner,
) -> Result<(Db, Option<String>)> {
    match owner {
        VariableOwner::Workspace(id) => {
            let change = Change::begin_as(context, principal, Action::ManageVariables, id).await?;
            Ok((change.db, Some(change.workspace.name)))
        }
        VariableOwner::Set(id) => {
            let mut db = edit_variable_sets(context, principal).await?;
            queries::variable_set(&mut db, id).await.map(|_| (db, None))
        }
    }
}

/// Changes the variable, or creates one if there is no `id`.
pub async fn save_variable(
    context: &Context,
    principal: &Principal,
    owner: &VariableOwner,
    id: Option<&VariableId>,
    changes: VariableChanges,
) -> Result<StoredVariable> {
    let (mut db, workspace) = edit_variables(context, principal, owner).await?;
    let (what, mut variable) = match id {
        Some(id) => ("variable.update", queries::variable(&mut db, owner, id).await?),
        None => ("variable.create", blank(&db, owner)),
    };
    let before = secret_input(&db, &variable).ok().flatten();
    changes.apply_to(&db, &mut variable)?;
    let after = secret_input(&db, &variable)?;
    let is_gone = |old: &Variable| after.is_none_or(|new| new.value.expose() != old.value.expose());
    let former = Vec::from_iter(before.filter(is_gone));
    let mut others = queries::variables_of(&mut db, owner).await?;
    others.retain(|other| other.id != variable.id);
    if others.iter().any(|it| (it.category, &it.key) == (variable.category, &variable.key)) {
        let detail = format!("the key {} has already been taken; change that", variable.key);
        return Err(Failure::invalid(detail));
    }
    if others.len() >= MAX_VARIABLES_OF_OWNER {
        return Err(Failure::invalid(format!(
            "a workspace or a set has at most {MAX_VARIABLES_OF_OWNER} variables; delete some"
        )));
    }
    queries::save_variable(&mut db, &variable).await?;
    remember(&mut db, SecretOwner::Owner(owner), former).await?;
    db.audit(principal, act(what, &variable, workspace)).await?;
    db.commit().await.map(|()| variable)
}

pub async fn delete_variable(
    context: &Context,
    principal: &Principal,
    owner: &VariableOwner,
    id: &VariableId,
) -> Result<()> {
    let (mut db, workspace) = edit_variables(context, principal, owner).await?;
    let variable = queries::variable(&mut db, owner, id).await?;
    queries::delete_variable(&mut db, id).await?;
    // A value that is damaged must not keep its variable from being deleted.
    let former = Vec::from_iter(secret_input(&db, &variable).ok().flatten());
    remember(&mut db, SecretOwner::Owner(owner), former).await?;
    db.audit(principal, act("variable.delete", &variable, workspace)).await?;
    db.commit().await
}

fn blank(db: &Db, owner: &VariableOwner) -> StoredVariable {
    let id = VariableId::random();
    StoredVariable {
        value: db.seal(id.as_str(), &"".into()),
        id,
        owner: owner.clone(),
        key: String::new(),
        category: Category::Terraform,
        description: String::new(),
        hcl: false,
        sensitive: false,
        apply_only: false,
        is_missing: false,
    }
}
