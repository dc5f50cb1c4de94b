//! Adds, lists and deletes the rules that demand approvals.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::json;

use crate::server::authz::{Action, Principal, Resource, authorize};
use crate::server::base::{ApprovalRuleId, AuditEntry, Context, Db, Failure, Result};
use crate::server::change::Change;
use crate::server::features::approvals::queries;
use crate::server::features::teams;
use crate::server::model::{ApprovalRule, Place, When, Workspace};

const MAX_RULES_ON_PLACE: usize = 10;
const MAX_COUNT: usize = 10;
const MAX_TEAMS_IN_RULE: usize = 20;

#[derive(Deserialize)]
#[serde(default)]
pub struct NewRule {
    pub count: usize,
    /// By name, since a workspace's admin may not list teams.
    pub teams: Vec<String>,
    pub when: When,
}

impl Default for NewRule {
    fn default() -> Self {
        Self { count: 1, teams: Vec::new(), when: When::Always }
    }
}

/// A rule, with the names of its teams.
pub struct NamedRule(pub ApprovalRule, pub Vec<String>);

pub async fn rules_on(context: &Context, place: &Place) -> Result<Vec<NamedRule>> {
    let mut db = context.store.read();
    let rules = queries::rules_on(&mut db, place).await?;
    named(&mut db, rules).await
}

/// Lists the rules of the workspace and of its project.
pub async fn rules_over(context: &Context, workspace: &Workspace) -> Result<Vec<NamedRule>> {
    let mut db = context.store.read();
    let rules = db.approval_rules_over(workspace).await?;
    named(&mut db, rules).await
}

async fn named(db: &mut Db, rules: Vec<ApprovalRule>) -> Result<Vec<NamedRule>> {
    let mut named = Vec::new();
    for rule in rules {
        let names = db.team_names(&rule.teams).await?;
        named.push(NamedRule(rule, names));
    }
    Ok(named)
}

pub async fn add_rule(
    context: &Context,
    principal: &Principal,
    place: Place,
    new: NewRule,
) -> Result<NamedRule> {
    if !(1..=MAX_COUNT).contains(&new.count) {
        return Err(Failure::invalid(format!("`count` is from 1 to {MAX_COUNT}")));
    }
    if !(1..=MAX_TEAMS_IN_RULE).contains(&new.teams.len()) {
        return Err(Failure::invalid(format!("`teams` names 1 to {MAX_TEAMS_IN_RULE} teams")));
    }
    let known = teams::service::list_teams(context).await?;
    let mut teams = BTreeSet::new();
    for name in &new.teams {
        let team = known.iter().find(|team| team.name.eq_ignore_ascii_case(name));
        let unknown = || format!("no team is named {name:?}; `outrider team create` makes one");
        teams.insert(team.ok_or_else(|| Failure::invalid(unknown()))?.id.clone());
    }
    let rule = ApprovalRule {
        id: ApprovalRuleId::random(),
        place,
        count: new.count,
        teams,
        when: new.when,
    };
    let names = edit_rules(context, principal, &rule, Edit::Add).await?;
    Ok(NamedRule(rule, names))
}

pub async fn delete_rule(
    context: &Context,
    principal: &Principal,
    id: &ApprovalRuleId,
) -> Result<()> {
    let rule = queries::rule(&mut context.store.read(), id).await?;
    edit_rules(context, principal, &rule, Edit::Delete).await.map(drop)
}

#[derive(Clone, Copy)]
enum Edit {
    Add,
    Delete,
}

/// Edits a place's rules, and counts again for the plans that wait there. Returns the teams' names.
async fn edit_rules(
    context: &Context,
    principal: &Principal,
    rule: &ApprovalRule,
    edit: Edit,
) -> Result<Vec<String>> {
    let names = context.store.read().team_names(&rule.teams).await?;
    let what = match edit {
        Edit::Add => "approval-rule.create",
        Edit::Delete => "approval-rule.delete",
    };
    let details =
        json!({"on": rule.place.id(), "count": rule.count, "teams": names, "when": rule.when});
    match &rule.place {
        Place::Workspace(id) => {
            let mut change =
                Change::begin_as(context, principal, Action::UpdateWorkspace, id).await?;
            store(&mut change.db, rule, edit).await?;
            change.review_gates().await?;
            change.audit(principal, what, &rule.id, details).await?;
            change.commit().await?;
        }
        Place::Project(id) => {
            authorize(principal, Action::ManageProjects, Resource::Site)?;
            let mut db = context.store.write().await?;
            db.lock_projects().await?;
            db.project(id).await?;
            store(&mut db, rule, edit).await?;
            db.audit(principal, AuditEntry::new(what, &rule.id, details)).await?;
            db.commit().await?;
            // An apply counts again before it starts, so a failure here lets nothing through.
            for id in queries::workspaces_with_waiting_plans(&mut context.store.read(), id).await? {
                let mut change = Change::begin(context, &id).await?;
                change.review_gates().await?;
                change.commit().await?;
            }
        }
    }
    Ok(names)
}

async fn store(db: &mut Db, rule: &ApprovalRule, edit: Edit) -> Result<()> {
    match edit {
        Edit::Delete => queries::delete_rule(db, &rule.id).await,
        Edit::Add if queries::rules_on(db, &rule.place).await?.len() < MAX_RULES_ON_PLACE => {
            queries::add_rule(db, rule).await
        }
        Edit::Add => Err(Failure::invalid(format!(
            "a workspace or a project has at most {MAX_RULES_ON_PLACE} approval rules; remove one"
        ))),
    }
}
