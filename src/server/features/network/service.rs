//! Reads and changes network rules, and gathers those that bind a job.
//!
//! No level is merged into another: the agent gets each, and allows what all of them allow. So
//! whoever may change a workspace's rules cannot loosen those of its project or pool.

use serde::Deserialize;
use serde_json::json;

use crate::protocol::{NetworkLevel, NetworkMode, NetworkRules, Phase, WorkspaceId};
use crate::server::authz::{Action, Principal};
use crate::server::base::{Context, Db, Failure, PoolId, ProjectId, Result};
use crate::server::change::Change;
use crate::server::features::{pools, projects};
use crate::server::model::{ByPhase, NetworkSettings, Workspace};

const MAX_RULES: usize = 500;

/// New rules for either phase. One that is unset keeps its own.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NetworkChanges {
    plan: Option<NetworkRules>,
    apply: Option<NetworkRules>,
}

impl NetworkChanges {
    fn apply_to(self, settings: &mut NetworkSettings) -> Result<()> {
        for (phase, rules) in [(Phase::Plan, self.plan), (Phase::Apply, self.apply)] {
            let Some(rules) = rules else { continue };
            if rules.allow.len() > MAX_RULES {
                return Err(Failure::invalid(format!(
                    "`{phase}.allow` has at most {MAX_RULES} hosts; use a range or *.NAME"
                )));
            }
            settings.set(phase, rules);
        }
        Ok(())
    }
}

pub async fn change_pool_rules(
    context: &Context,
    principal: &Principal,
    id: &PoolId,
    changes: NetworkChanges,
) -> Result<NetworkSettings> {
    let update =
        pools::service::update_pool(context, principal, id, |it| changes.apply_to(&mut it.network));
    Ok(update.await?.network)
}

pub async fn change_project_rules(
    context: &Context,
    principal: &Principal,
    id: &ProjectId,
    changes: NetworkChanges,
) -> Result<NetworkSettings> {
    projects::service::change_network_rules(context, principal, id, |it| changes.apply_to(it)).await
}

pub async fn change_workspace_rules(
    context: &Context,
    principal: &Principal,
    id: &WorkspaceId,
    changes: NetworkChanges,
) -> Result<Workspace> {
    let mut change = Change::begin_as(context, principal, Action::UpdateWorkspace, id).await?;
    changes.apply_to(&mut change.workspace.settings.network)?;
    let details = json!({"network": change.workspace.settings.network});
    change.audit(principal, "workspace.update", id, details).await?;
    change.commit().await
}

/// The levels that are not open, widest first, for the workspace's jobs in `pool`.
pub async fn levels_in(
    context: &Context,
    db: &mut Db,
    workspace: &Workspace,
    pool: &PoolId,
) -> Result<ByPhase<Vec<NetworkLevel>>> {
    let pool = pools::service::find_pool(context, db, pool).await?;
    let project = db.project(&workspace.project).await?;
    let all = [
        (format!("the pool {}", pool.name), &pool.network),
        (format!("the project {}", project.name), &project.network),
        (format!("the workspace {}", workspace.name), &workspace.settings.network),
    ];
    let levels = |phase| {
        let level = |(of, settings): &(String, &NetworkSettings)| NetworkLevel {
            of: of.clone(),
            rules: settings.of(phase).clone(),
        };
        all.iter().map(level).filter(|level| level.rules.mode != NetworkMode::Open).collect()
    };
    Ok(ByPhase { plan: levels(Phase::Plan), apply: levels(Phase::Apply) })
}

/// The levels that would bind the workspace's next run.
pub async fn levels_of(
    context: &Context,
    workspace: &Workspace,
) -> Result<ByPhase<Vec<NetworkLevel>>> {
    let pool = workspace.settings.execution.pool_id();
    levels_in(context, &mut context.store.read(), workspace, &pool).await
}
