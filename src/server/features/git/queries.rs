//! Reads and saves cursors, updates, their plans, and the news that has yet to be reported.

use std::collections::BTreeSet;

use jiff::Timestamp;
use sqlx::{Row, query};

use super::records::{Cursor, Plan, Update};
use crate::protocol::{WorkspaceId, random_id};
use crate::server::base::{
    Db, Failure, RepositoryId, Result, Topic, UpdateId, from_body, from_column, to_body,
};
use crate::server::model::Workspace;

/// A branch's cursor, and whether it has come from a backup.
pub async fn cursor(
    db: &mut Db,
    repository: &RepositoryId,
    branch: &str,
) -> Result<Option<(Cursor, bool)>> {
    let select =
        query("SELECT body, is_restored FROM git_cursors WHERE repository_id = $1 AND branch = $2");
    let rows = db.rows(select.bind(repository.as_str()).bind(branch)).await?;
    rows.first().map(|row| Ok((from_body(row)?, row.try_get::<i64, _>(1)? != 0))).transpose()
}

pub async fn set_cursor(
    db: &mut Db,
    repository: &RepositoryId,
    branch: &str,
    cursor: &Cursor,
) -> Result<()> {
    let upsert = query(
        "INSERT INTO git_cursors (repository_id, branch, is_restored, body) VALUES ($1, $2, 0, $3)
         ON CONFLICT (repository_id, branch) DO UPDATE SET is_restored = 0, body = $3",
    );
    db.execute(upsert.bind(repository.as_str()).bind(branch).bind(to_body(cursor)?)).await
}

pub async fn mark_cursors_restored(db: &mut Db) -> Result<()> {
    db.execute(query("UPDATE git_cursors SET is_restored = 1")).await
}

pub async fn update(db: &mut Db, id: &UpdateId) -> Result<Option<Update>> {
    db.first(query("SELECT body FROM git_updates WHERE id = $1").bind(id.as_str())).await
}

pub async fn pull(db: &mut Db, repository: &RepositoryId, number: u64) -> Result<Option<Update>> {
    let select = query("SELECT body FROM git_updates WHERE repository_id = $1 AND number = $2");
    db.first(select.bind(repository.as_str()).bind(number as i64)).await
}

/// The pull requests that are open, or have ended after `time`.
pub async fn pulls_open_after(
    db: &mut Db,
    repository: &RepositoryId,
    time: Timestamp,
) -> Result<Vec<Update>> {
    let select = query(
        "SELECT body FROM git_updates
         WHERE repository_id = $1 AND number IS NOT NULL AND (ended_at IS NULL OR ended_at > $2)",
    );
    db.all(select.bind(repository.as_str()).bind(time.as_millisecond())).await
}

pub async fn open_pulls_at(db: &mut Db, commit: &str) -> Result<Vec<Update>> {
    let select = query(
        "SELECT body FROM git_updates WHERE commit_id = $1 AND ended_at IS NULL
         ORDER BY repository_id, number",
    );
    db.all(select.bind(commit)).await
}

pub async fn save_update(db: &mut Db, update: &Update) -> Result<()> {
    let pull = update.pull.as_ref().filter(|_| !update.is_move());
    let upsert = query(
        "INSERT INTO git_updates (id, repository_id, number, commit_id, ended_at, body)
         VALUES ($1, $2, $3, $4, $5, $6)
         ON CONFLICT (id) DO UPDATE SET commit_id = $4, ended_at = $5, body = $6",
    )
    .bind(update.id.as_str())
    .bind(update.repository.as_str())
    .bind(pull.map(|pull| pull.link.number as i64))
    .bind(update.commit.as_str())
    .bind((!update.is_open()).then(|| Timestamp::now().as_millisecond()))
    .bind(to_body(update)?);
    db.execute(upsert).await?;
    add_news(db, &update.id).await
}

pub async fn delete_updates_ended_before(
    db: &mut Db,
    repository: &RepositoryId,
    time: Timestamp,
) -> Result<()> {
    let delete = query("DELETE FROM git_updates WHERE repository_id = $1 AND ended_at < $2");
    db.execute(delete.bind(repository.as_str()).bind(time.as_millisecond())).await
}

pub async fn plan(db: &mut Db, update: &UpdateId, workspace: &WorkspaceId) -> Result<Option<Plan>> {
    let select = query("SELECT body FROM git_plans WHERE update_id = $1 AND workspace_id = $2");
    db.first(select.bind(update.as_str()).bind(workspace.as_str())).await
}

/// An update's plans, each with its workspace.
pub async fn plans(db: &mut Db, update: &UpdateId) -> Result<Vec<(Plan, Workspace)>> {
    let select = query(
        "SELECT p.body, w.body AS workspace FROM git_plans p
         JOIN workspaces w ON w.id = p.workspace_id WHERE p.update_id = $1 ORDER BY w.name",
    );
    let rows = db.rows(select.bind(update.as_str())).await?;
    rows.iter().map(|row| Ok((from_body(row)?, from_column(row, "workspace")?))).collect()
}

/// The plans of the repository's open pull requests that are to be made again.
pub async fn due_plans(
    db: &mut Db,
    repository: &RepositoryId,
) -> Result<BTreeSet<(UpdateId, WorkspaceId)>> {
    let select = query(
        "SELECT p.body FROM git_plans p JOIN git_updates u ON u.id = p.update_id
         WHERE u.repository_id = $1 AND u.ended_at IS NULL AND p.is_due = 1",
    );
    let plans: Vec<Plan> = db.all(select.bind(repository.as_str())).await?;
    Ok(plans.into_iter().map(|plan| (plan.update, plan.workspace)).collect())
}

pub async fn save_plan(db: &mut Db, plan: &Plan, is_due: bool) -> Result<()> {
    let upsert = query(
        "INSERT INTO git_plans (update_id, workspace_id, is_due, body) VALUES ($1, $2, $3, $4)
         ON CONFLICT (update_id, workspace_id) DO UPDATE SET is_due = $3, body = $4",
    )
    .bind(plan.update.as_str())
    .bind(plan.workspace.as_str())
    .bind(i64::from(is_due))
    .bind(to_body(plan)?);
    db.execute(upsert).await?;
    add_news(db, &plan.update).await
}

/// Has the workspace planned again for each open pull request. Returns whether there is any.
pub async fn make_plans_due(db: &mut Db, workspace: &WorkspaceId) -> Result<bool> {
    let update = query(
        "UPDATE git_plans SET is_due = 1 WHERE workspace_id = $1 AND EXISTS
             (SELECT 1 FROM git_updates u WHERE u.id = git_plans.update_id AND u.ended_at IS NULL)
         RETURNING update_id",
    );
    Ok(!db.rows(update.bind(workspace.as_str())).await?.is_empty())
}

pub async fn delete_plan(db: &mut Db, plan: &Plan) -> Result<()> {
    let delete = query("DELETE FROM git_plans WHERE update_id = $1 AND workspace_id = $2");
    db.execute(delete.bind(plan.update.as_str()).bind(plan.workspace.as_str())).await?;
    add_news(db, &plan.update).await
}

pub async fn add_news(db: &mut Db, update: &UpdateId) -> Result<()> {
    db.announce(Topic::GitNews);
    let insert = query("INSERT INTO git_news (id, update_id, claimed_at) VALUES ($1, $2, 0)");
    db.execute(insert.bind(random_id("news")).bind(update.as_str())).await
}

/// The updates that have news, each with when it was last claimed, in microseconds.
pub async fn updates_with_news(db: &mut Db) -> Result<Vec<(UpdateId, i64)>> {
    let select = query("SELECT update_id, MAX(claimed_at) FROM git_news GROUP BY update_id");
    let read = |row: &sqlx::any::AnyRow| {
        let id = row.try_get::<String, _>(0)?.parse().map_err(Failure::storage)?;
        Ok((id, row.try_get(1)?))
    };
    db.rows(select).await?.iter().map(read).collect()
}

/// Marks an update's news with `claim`, unless a claim after `lapsed` has some of it.
pub async fn claim_news(db: &mut Db, update: &UpdateId, claim: i64, lapsed: i64) -> Result<bool> {
    db.exclusive(update.as_str()).await?;
    let mark = query(
        "UPDATE git_news SET claimed_at = $2 WHERE update_id = $1 AND NOT EXISTS
             (SELECT 1 FROM git_news WHERE update_id = $1 AND claimed_at > $3)
         RETURNING id",
    );
    Ok(!db.rows(mark.bind(update.as_str()).bind(claim).bind(lapsed)).await?.is_empty())
}

/// Deletes the news that has this claim. Returns false if another claim has taken it over.
pub async fn delete_news(db: &mut Db, update: &UpdateId, claim: i64) -> Result<bool> {
    db.exclusive(update.as_str()).await?;
    let delete =
        query("DELETE FROM git_news WHERE update_id = $1 AND claimed_at = $2 RETURNING id");
    Ok(!db.rows(delete.bind(update.as_str()).bind(claim)).await?.is_empty())
}
