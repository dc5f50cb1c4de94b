//! Remembers what sensitive input variables held before, so that agents can mask that too.

use std::collections::{BTreeMap, BTreeSet};

use super::precedence::effective_variables;
use crate::protocol::{Job, Variable, WorkspaceId};
use crate::server::base::{Db, Result};
use crate::server::features::variables::queries::{self, SecretOwner};
use crate::server::features::variables::records::{StoredVariable, VariableOwner, VariableSetId};
use crate::server::model::{Category, RunVariable};

const MAX_VALUES_OF_KEY: usize = 10;
/// The most that is kept for one owner, or sent with one job. Masking takes many times this memory.
const MAX_BYTES: usize = 512 << 10;

fn is_input(category: Category, key: &str, apply_only: bool) -> bool {
    !apply_only
        && (category == Category::Terraform
            || (category == Category::Env && key.starts_with("TF_VAR_")))
}

/// The value, if it is a secret that a configuration could have put in a state.
pub fn secret_input(db: &Db, stored: &StoredVariable) -> Result<Option<Variable>> {
    if !stored.sensitive
        || stored.is_missing
        || !is_input(stored.category, &stored.key, stored.apply_only)
    {
        return Ok(None);
    }
    let (key, value) = (stored.key.clone(), queries::value_of(db, stored)?);
    Ok(Some(Variable { key, value, hcl: stored.hcl, sensitive: true }))
}

/// Drops repeated values, and keeps as many of the first as the limits allow.
fn limited(mut values: Vec<Variable>) -> Vec<Variable> {
    let (mut seen, mut counts, mut bytes) = (BTreeSet::new(), BTreeMap::new(), 0);
    values.retain(|Variable { key, value, .. }| {
        let (count, size) =
            (counts.entry(key.clone()).or_insert(0), key.len() + value.expose().len());
        let fits = *count < MAX_VALUES_OF_KEY && bytes + size <= MAX_BYTES;
        let is_kept = fits && seen.insert(value.expose().to_owned());
        if is_kept {
            *count += 1;
            bytes += size;
        }
        is_kept
    });
    values
}

pub async fn remember(
    db: &mut Db,
    keeper: SecretOwner<'_>,
    mut values: Vec<Variable>,
) -> Result<()> {
    if values.is_empty() {
        return Ok(());
    }
    values.extend(queries::former_secrets(db, &keeper).await?);
    queries::save_former_secrets(db, &keeper, &limited(values)).await
}

/// Remembers a set's secrets for the workspaces that lose it, or for all if it `was_global`.
pub async fn remember_set(
    db: &mut Db,
    set: &VariableSetId,
    workspaces: Vec<&WorkspaceId>,
    was_global: bool,
) -> Result<()> {
    if workspaces.is_empty() && !was_global {
        return Ok(());
    }
    let (owner, mut values) = (VariableOwner::Set(set.clone()), Vec::new());
    for stored in queries::variables_of(db, &owner).await? {
        values.extend(secret_input(db, &stored)?);
    }
    values.extend(queries::former_secrets(db, &SecretOwner::Owner(&owner)).await?);
    if was_global {
        return remember(db, SecretOwner::Everyone, values).await;
    }
    for workspace in workspaces {
        remember(db, SecretOwner::FormerSets(workspace), values.clone()).await?;
    }
    Ok(())
}

/// The secrets that an earlier run may have had, and `job` has not. `all` are its run's variables,
/// among them those that others overrule.
pub async fn former_values_for_job(
    db: &mut Db,
    workspace: &WorkspaceId,
    all: &[RunVariable],
    job: &Job,
) -> Result<Vec<Variable>> {
    let inputs = all.iter().filter(|it| is_input(it.category, &it.variable.key, it.apply_only));
    let mut values: Vec<_> =
        inputs.map(|it| &it.variable).filter(|it| it.sensitive).cloned().collect();
    values.extend(queries::former_secrets_for(db, workspace).await?);
    // A value that the job has is masked anyway, or has been made public.
    let current = job.variables.iter().map(|it| &it.value);
    let current = current.chain(job.environment.iter().map(|it| &it.value));
    let current: BTreeSet<_> = current.map(|value| value.expose()).collect();
    values.retain(|former| !current.contains(former.value.expose()));
    Ok(limited(values))
}

/// The secret inputs that a workspace has or had, less those that have been made public.
pub async fn past_and_present_secrets(
    db: &mut Db,
    workspace: &WorkspaceId,
) -> Result<Vec<Variable>> {
    let mut values = limited(queries::former_secrets_for(db, workspace).await?);
    let stored = effective_variables(db, workspace).await?;
    for public in stored.iter().filter(|it| !it.sensitive) {
        let public = queries::value_of(db, public)?;
        values.retain(|former| former.value.expose() != public.expose());
    }
    for variable in &stored {
        values.extend(secret_input(db, variable)?);
    }
    Ok(values)
}
