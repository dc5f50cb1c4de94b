//! The SQL of approval rules.

use sqlx::query;

use crate::protocol::WorkspaceId;
use crate::server::base::{ApprovalRuleId, Db, Failure, ProjectId, Result, to_body};
use crate::server::model::{ApprovalRule, Place, Workspace};

pub async fn rule(db: &mut Db, id: &ApprovalRuleId) -> Result<ApprovalRule> {
    let select = query("SELECT body FROM approval_rules WHERE id = $1").bind(id.as_str());
    db.first(select).await?.ok_or_else(|| Failure::not_found("approval rule"))
}

pub async fn rules_on(db: &mut Db, place: &Place) -> Result<Vec<ApprovalRule>> {
    let select = query(
        "SELECT body FROM approval_rules WHERE workspace_id = $1 OR project_id = $1 ORDER BY id",
    );
    db.all(select.bind(place.id())).await
}

pub async fn add_rule(db: &mut Db, rule: &ApprovalRule) -> Result<()> {
    let insert = query(match rule.place {
        Place::Project(_) => {
            "INSERT INTO approval_rules (id, project_id, body) VALUES ($1, $2, $3)"
        }
        Place::Workspace(_) => {
            "INSERT INTO approval_rules (id, workspace_id, body) VALUES ($1, $2, $3)"
        }
    });
    db.execute(insert.bind(rule.id.as_str()).bind(rule.place.id()).bind(to_body(rule)?)).await
}

pub async fn delete_rule(db: &mut Db, id: &ApprovalRuleId) -> Result<()> {
    db.execute(query("DELETE FROM approval_rules WHERE id = $1").bind(id.as_str())).await
}

/// The project's workspaces in which a plan waits for a person.
pub async fn workspaces_with_waiting_plans(
    db: &mut Db,
    project: &ProjectId,
) -> Result<Vec<WorkspaceId>> {
    let select = query(
        "SELECT body FROM workspaces WHERE project_id = $1
             AND id IN (SELECT workspace_id FROM runs WHERE deadline IS NOT NULL)",
    );
    let workspaces: Vec<Workspace> = db.all(select.bind(project.as_str())).await?;
    Ok(workspaces.into_iter().map(|workspace| workspace.id).collect())
}
