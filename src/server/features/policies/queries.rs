//! Reads and writes policy sets, their versions and their places.

use sqlx::{Row, query};

use super::records::{Places, PolicySet, PolicySetId, Relation, Version};
use crate::protocol::PolicyFiles;
use crate::server::base::{Db, Failure, PolicyVersionId, Result, to_body};
use crate::server::model::Workspace;

pub async fn set(db: &mut Db, id: &PolicySetId) -> Result<PolicySet> {
    let select = query("SELECT body FROM policy_sets WHERE id = $1").bind(id.as_str());
    db.first(select).await?.ok_or_else(|| Failure::not_found("policy set"))
}

pub async fn sets(db: &mut Db) -> Result<Vec<PolicySet>> {
    db.all(query("SELECT body FROM policy_sets ORDER BY name")).await
}

pub async fn sets_over(db: &mut Db, workspace: &Workspace) -> Result<Vec<PolicySet>> {
    let select = query(
        "WITH named AS (SELECT set_id, is_excluded FROM policy_set_places
             WHERE workspace_id = $1 OR project_id = $2)
         SELECT body FROM policy_sets WHERE (is_global = 1 OR id IN (SELECT set_id FROM named))
         AND id NOT IN (SELECT set_id FROM named WHERE is_excluded = 1) ORDER BY name",
    );
    db.all(select.bind(workspace.id.as_str()).bind(workspace.project.as_str())).await
}

pub async fn save_set(db: &mut Db, set: &PolicySet) -> Result<()> {
    let upsert = query(
        "INSERT INTO policy_sets (id, name, is_global, body) VALUES ($1, $2, $3, $4)
         ON CONFLICT (id) DO UPDATE
         SET name = excluded.name, is_global = excluded.is_global, body = excluded.body",
    );
    let upsert = upsert.bind(set.id.as_str()).bind(set.name.as_str());
    db.execute(upsert.bind(i64::from(set.global)).bind(to_body(set)?)).await
}

pub async fn delete_set(db: &mut Db, id: &PolicySetId) -> Result<()> {
    db.execute(query("DELETE FROM policy_sets WHERE id = $1").bind(id.as_str())).await
}

pub async fn places(db: &mut Db, set: &PolicySetId) -> Result<Places> {
    let select = query(
        "SELECT project_id, COALESCE(project_id, workspace_id), is_excluded FROM policy_set_places
         WHERE set_id = $1",
    );
    let mut places = Places::new();
    for row in db.rows(select.bind(set.as_str())).await? {
        let is_project = row.try_get::<Option<String>, _>(0)?.is_some();
        let relation = match (is_project, row.try_get::<i64, _>(2)? == 1) {
            (true, false) => Relation::Projects,
            (false, false) => Relation::Workspaces,
            (true, true) => Relation::ProjectExclusions,
            (false, true) => Relation::WorkspaceExclusions,
        };
        places.insert((relation, row.try_get(1)?));
    }
    Ok(places)
}

pub async fn set_place(
    db: &mut Db,
    set: &PolicySetId,
    (relation, id): &(Relation, String),
    is_named: bool,
) -> Result<()> {
    let sql = match (is_named, relation.is_to_project()) {
        (true, true) => {
            "INSERT INTO policy_set_places (set_id, project_id, is_excluded) VALUES ($1, $2, $3)"
        }
        (true, false) => {
            "INSERT INTO policy_set_places (set_id, workspace_id, is_excluded) VALUES ($1, $2, $3)"
        }
        (false, _) => {
            "DELETE FROM policy_set_places
             WHERE set_id = $1 AND COALESCE(project_id, workspace_id) = $2 AND is_excluded = $3"
        }
    };
    let statement = query(sql).bind(set.as_str()).bind(id.as_str());
    db.execute(statement.bind(i64::from(relation.excludes()))).await
}

pub async fn version(db: &mut Db, id: &PolicyVersionId) -> Result<Version> {
    let select = query("SELECT body FROM policy_set_versions WHERE id = $1").bind(id.as_str());
    db.first(select).await?.ok_or_else(|| Failure::not_found("policy set version"))
}

/// Lists a set's versions, newest first.
pub async fn versions(db: &mut Db, set: &PolicySetId) -> Result<Vec<Version>> {
    let select =
        query("SELECT body FROM policy_set_versions WHERE set_id = $1 ORDER BY number DESC");
    db.all(select.bind(set.as_str())).await
}

/// `files` is the JSON of the version's files, if it has any.
pub async fn save_version(db: &mut Db, version: &Version, files: Option<String>) -> Result<()> {
    let upsert = query(
        "INSERT INTO policy_set_versions (id, set_id, number, body, files)
         VALUES ($1, $2, $3, $4, $5)
         ON CONFLICT (id) DO UPDATE SET body = excluded.body, files = excluded.files",
    );
    let upsert = upsert.bind(version.id.as_str()).bind(version.set.as_str());
    db.execute(upsert.bind(version.number as i64).bind(to_body(version)?).bind(files)).await
}

pub async fn delete_version(db: &mut Db, id: &PolicyVersionId) -> Result<()> {
    db.execute(query("DELETE FROM policy_set_versions WHERE id = $1").bind(id.as_str())).await
}

/// Gives no files for a version that has been deleted.
pub async fn files(db: &mut Db, id: &PolicyVersionId) -> Result<PolicyFiles> {
    let select =
        query("SELECT files AS body FROM policy_set_versions WHERE id = $1 AND files IS NOT NULL");
    Ok(db.first(select.bind(id.as_str())).await?.unwrap_or_default())
}
