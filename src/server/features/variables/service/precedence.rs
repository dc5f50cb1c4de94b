//! Which of a run's, a workspace's and its sets' variables count.

use std::collections::{BTreeMap, BTreeSet};

use crate::protocol::{Phase, Variable, WorkspaceId};
use crate::server::base::{Db, Failure, MAX_DOCUMENT_BYTES, Result};
use crate::server::features::variables::queries;
use crate::server::features::variables::records::{StoredVariable, VariableOwner, VariableSet};
use crate::server::model::{Category, RunVariable};

/// Where a variable comes from. A later rank overrules an earlier one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    GlobalSet,
    ProjectSet,
    Set,
    Workspace,
    Run,
    PrioritySet,
    ProjectPrioritySet,
    GlobalPrioritySet,
}

/// A set that is neither global nor `attached` to the workspace comes from its project.
fn rank_of(set: &VariableSet, attached: bool) -> Rank {
    match (set.priority, set.global) {
        (false, true) => Rank::GlobalSet,
        (false, false) if attached => Rank::Set,
        (false, false) => Rank::ProjectSet,
        (true, false) if attached => Rank::PrioritySet,
        (true, false) => Rank::ProjectPrioritySet,
        (true, true) => Rank::GlobalPrioritySet,
    }
}

/// Lists the workspace's and its sets' variables, each after those that it overrules. Within a
/// rank an apply-only variable wins, and then that of the first set by name.
async fn ranked(db: &mut Db, workspace: &WorkspaceId) -> Result<Vec<(Rank, StoredVariable)>> {
    let sets = queries::variable_sets_of(db, workspace).await?;
    let mut attached = BTreeSet::new();
    if sets.iter().any(|set| !set.global) {
        attached = queries::sets_attached_to(db, workspace).await?;
    }
    let owner =
        |set: VariableSet| (rank_of(&set, attached.contains(&set.id)), VariableOwner::Set(set.id));
    let mut owners: Vec<_> = sets.into_iter().rev().map(owner).collect();
    owners.push((Rank::Workspace, VariableOwner::Workspace(workspace.clone())));
    let mut all = Vec::new();
    for (rank, owner) in owners {
        all.extend(
            queries::variables_of(db, &owner).await?.into_iter().map(|variable| (rank, variable)),
        );
    }
    all.sort_by_key(|(rank, variable)| (*rank, variable.apply_only));
    Ok(all)
}

/// The stored variables that count in a plan or in an apply, by category and key.
pub async fn effective_variables(
    db: &mut Db,
    workspace: &WorkspaceId,
) -> Result<Vec<StoredVariable>> {
    let mut winners = BTreeMap::new();
    for (_, variable) in ranked(db, workspace).await? {
        let slot = |apply_only| (variable.category, variable.key.clone(), apply_only);
        winners.remove(&slot(true));
        winners.insert(slot(variable.apply_only), variable);
    }
    Ok(winners.into_values().collect())
}

/// What a new run keeps, so that its plan and its apply agree. Of two variables with one key,
/// the later wins.
pub async fn variables_for_run(
    db: &mut Db,
    workspace: &WorkspaceId,
    own: Vec<Variable>,
) -> Result<Vec<RunVariable>> {
    let category = Category::Terraform;
    let own = own.into_iter().map(|variable| RunVariable {
        variable,
        category,
        apply_only: false,
        own: true,
    });
    let mut all: Vec<_> = own.map(|variable| (Rank::Run, variable)).collect();
    let stored = ranked(db, workspace).await?;
    require_values(db, &stored, &all).await?;
    for (rank, stored) in stored.into_iter().filter(|(_, variable)| !variable.is_missing) {
        let value = queries::value_of(db, &stored)?;
        let StoredVariable { key, hcl, sensitive, category, apply_only, .. } = stored;
        let variable = Variable { key, value, hcl, sensitive };
        all.push((rank, RunVariable { variable, category, apply_only, own: false }));
    }
    all.sort_by_key(|(rank, _)| *rank);
    let all: Vec<_> = all.into_iter().map(|(_, variable)| variable).collect();
    if serde_json::to_vec(&all).map_err(Failure::storage)?.len() as u64 > MAX_DOCUMENT_BYTES {
        return Err(Failure::too_large("the sum of the run's variables", MAX_DOCUMENT_BYTES));
    }
    Ok(all)
}

/// Fails if a variable that would count in a run with these `own` variables is missing its value.
async fn require_values(
    db: &mut Db,
    ranked: &[(Rank, StoredVariable)],
    own: &[(Rank, RunVariable)],
) -> Result<()> {
    let mut names = Vec::new();
    for (index, (rank, missing)) in ranked.iter().enumerate().filter(|(_, (_, it))| it.is_missing) {
        let slot = (missing.category, &missing.key);
        let is_overruled =
            ranked[index + 1..].iter().any(|(_, later)| {
                (later.category, &later.key) == slot && (missing.apply_only || !later.apply_only)
            }) || own.iter().any(|(own, it)| own > rank && (it.category, &it.variable.key) == slot);
        if is_overruled {
            continue;
        }
        let kind = if missing.category == Category::Env { " (environment)" } else { "" };
        let place = match &missing.owner {
            VariableOwner::Workspace(_) => String::new(),
            VariableOwner::Set(id) => {
                format!(" in the set {}", queries::variable_set(db, id).await?.name)
            }
        };
        names.push(format!("{}{kind}{place}", missing.key));
    }
    if names.is_empty() {
        return Ok(());
    }
    Err(Failure::invalid(format!(
        "no run can start while these variables are missing their values: {}; give each one with \
         `outrider variable set`, or delete it",
        names.join(", ")
    )))
}

/// What one job gets of a category: one value for each key.
pub fn variables_for_job(all: &[RunVariable], category: Category, phase: Phase) -> Vec<Variable> {
    let counts =
        |it: &&RunVariable| it.category == category && (phase == Phase::Apply || !it.apply_only);
    let winners: BTreeMap<_, _> =
        all.iter().filter(counts).map(|it| (&it.variable.key, &it.variable)).collect();
    winners.into_values().cloned().collect()
}
