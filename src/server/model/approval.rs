//! The rules by which a plan needs approvals, and the approvals that one plan has.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sqlx::query;

use super::grant::Place;
use super::user::User;
use super::workspace::Workspace;
use crate::server::base::{ApprovalRuleId, Db, Result, TeamId, UserId};

/// A workspace's or a project's demand for `count` approvals, each by a member of one of `teams`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ApprovalRule {
    pub id: ApprovalRuleId,
    pub place: Place,
    pub count: usize,
    pub teams: BTreeSet<TeamId>,
    pub when: When,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum When {
    #[default]
    Always,
    /// The plan destroys or replaces something.
    Destroy,
    /// A policy says so.
    Policy,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Approval {
    pub user: UserId,
    pub name: String,
    pub at: Timestamp,
    /// Where it was given, if not on this server.
    pub source: Option<String>,
}

/// A rule that applies to a plan, and how far it was met when the approvals were last counted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Demand {
    pub count: usize,
    pub teams: BTreeSet<TeamId>,
    /// The names of those teams that still exist.
    pub team_names: Vec<String>,
    pub when: When,
    /// The names of the users whose approvals count.
    pub approvers: Vec<String>,
}

impl Demand {
    pub fn missing(&self) -> usize {
        self.count.saturating_sub(self.approvers.len())
    }

    /// Describes what is missing, as in "1 more approval from the team security".
    pub fn describe_missing(&self) -> String {
        let more = if self.approvers.is_empty() { "" } else { "more " };
        let approvals = if self.missing() == 1 { "approval" } else { "approvals" };
        let teams = match self.team_names.as_slice() {
            [] => "a team that has been deleted".to_owned(),
            names => format!("the team {}", names.join(" or ")),
        };
        let reason = match self.when {
            When::Always => "",
            When::Destroy => " (it may destroy or replace something)",
            When::Policy => " (a policy says so)",
        };
        format!("{} {more}{approvals} from {teams}{reason}", self.missing())
    }
}

impl Db {
    /// The rules of the workspace and of its project.
    pub async fn approval_rules_over(
        &mut self,
        workspace: &Workspace,
    ) -> Result<Vec<ApprovalRule>> {
        let select = query(
            "SELECT body FROM approval_rules WHERE workspace_id = $1 OR project_id = $2 ORDER BY id",
        );
        self.all(select.bind(workspace.id.as_str()).bind(workspace.project.as_str())).await
    }

    /// Reads a user, unless they are suspended or deleted.
    pub async fn active_user(&mut self, id: &UserId) -> Result<Option<User>> {
        let select = query("SELECT body FROM users WHERE id = $1").bind(id.as_str());
        Ok(self.first::<User>(select).await?.filter(|user| !user.suspended))
    }

    /// The teams for which a user may approve today.
    pub async fn teams_of_approver(&mut self, id: &UserId) -> Result<BTreeSet<TeamId>> {
        if self.active_user(id).await?.is_none() {
            return Ok(BTreeSet::new());
        }
        Ok(self.holdings_of(id.as_str()).await?.teams.into_iter().map(|team| team.id).collect())
    }

    /// The names of those of `teams` that still exist, in order.
    pub async fn team_names(&mut self, teams: &BTreeSet<TeamId>) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for id in teams {
            match self.team(id).await {
                Err(failure) if failure.is_refusal() => {}
                team => names.push(team?.name),
            }
        }
        names.sort();
        Ok(names)
    }
}
