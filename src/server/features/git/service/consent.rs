//! Lets a person allow the plans of one commit of a pull request, or have failed ones made again.

use serde_json::json;

use super::mirror::ObjectId;
use super::observer::want_look;
use super::standing::Standing;
use crate::server::authz::{Action, Principal, authorize, may};
use crate::server::base::{Context, Failure, Result};
use crate::server::change::Change;
use crate::server::features::git::queries;
use crate::server::features::git::records::{Outcome, Plan, Pull};
use crate::server::features::git_hosts::service::StatusState;
use crate::server::model::Workspace;

/// An open pull request's plan in one workspace.
pub struct PullPlan {
    pub pull: Pull,
    pub plan: Plan,
    pub workspace: Workspace,
    pub standing: Standing,
}

impl PullPlan {
    /// Whether allowing the commit would start a plan.
    pub fn waits(&self) -> bool {
        (self.plan.outcome == Outcome::NeedsConsent && !self.plan.is_allowed)
            || self.standing.state == StatusState::Failure
    }
}

/// The plans that `principal` may read, of the open pull requests whose head is `commit`.
pub async fn plans_of_commit(
    context: &Context,
    principal: &Principal,
    commit: &str,
) -> Result<Vec<PullPlan>> {
    // Anyone can make a commit whose hash begins like another's.
    let commit: ObjectId = commit.parse()?;
    let (mut db, mut found) = (context.store.read(), Vec::new());
    for update in queries::open_pulls_at(&mut db, commit.as_str()).await? {
        let Some(pull) = update.pull else { continue };
        for (plan, workspace) in queries::plans(&mut db, &update.id).await? {
            if plan.commit != update.commit || !may(principal, Action::ReadWorkspace, &workspace) {
                continue;
            }
            let run = match plan.run() {
                Some(id) => Some(db.run(id).await?),
                None => None,
            };
            let standing = Standing::of(&plan, run.as_ref());
            found.push(PullPlan { pull: pull.clone(), plan, workspace, standing });
        }
    }
    Ok(found)
}

/// Allows the commit in each workspace where it waits and `principal` may plan. Returns those plans.
pub async fn allow_commit(
    context: &Context,
    principal: &Principal,
    commit: &str,
) -> Result<Vec<PullPlan>> {
    let mut waiting = plans_of_commit(context, principal, commit).await?;
    waiting.retain(PullPlan::waits);
    let (mut allowed, mut refusal) = (Vec::new(), None);
    for mut it in waiting {
        let mut change = Change::begin(context, &it.workspace.id).await?;
        if let Err(failure) = authorize(principal, Action::QueueRun, &change.workspace) {
            refusal = Some(failure);
            continue;
        }
        let plan = queries::plan(&mut change.db, &it.plan.update, &it.workspace.id).await?;
        let Some(plan) = plan.filter(|plan| plan.commit == it.plan.commit) else { continue };
        it.plan = Plan { is_allowed: true, ..plan };
        it.standing = Standing { state: StatusState::Pending, words: "Allowed".to_owned() };
        queries::save_plan(&mut change.db, &it.plan, true).await?;
        want_look(&mut change).await?;
        let details = json!({"pull-request": it.pull.link.number});
        change.audit(principal, "commit.allow", &it.plan.commit, details).await?;
        change.commit().await?;
        allowed.push(it);
    }
    if !allowed.is_empty() {
        return Ok(allowed);
    }
    Err(refusal.unwrap_or_else(|| {
        Failure::conflict(
            "no plan of this commit waits or has failed in a workspace that you can see; if its pull \
             request has a newer commit, read that one and allow it",
        )
    }))
}
